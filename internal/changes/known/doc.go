// Package known decides whether the user already had some content at a protected
// name, by what a repository holds.
//
// A sandboxed command can forge anything in a git folder: a ref, a commit, an index
// entry, or the bytes behind an object's ID. So nothing counts because it is there
// now. Content is known if it was
//
//   - in the history of a ref when deadbolt first met the repository, or
//   - brought in by the user's own git while no sandbox could write the repository,
//     and no sandbox had left it in an index or at the tip of a ref before.
//
// To tell the user's work from a sandbox's, every sandbox enters the repository
// before it starts and leaves it after its last process. The last to leave notes
// how things stand, and the first to enter looks at what has changed since. After
// a crash there is no such note, and what has changed counts as a sandbox's.
//
// Every doubt has the same result: the content is not known, and waits for review.
package known
