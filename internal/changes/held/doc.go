// Package held keeps what sandboxed commands write to protected names until the
// user accepts it.
//
// The guard passes such writes to a Desk, in the supervisor. If the user already had
// the content, the desk installs it. Otherwise it becomes a Change in the project's
// Store, the command is told that it succeeded, and the file stays as it was.
//
// Git then believes that it has written a file that it has not. So the store marks
// the file's entry in git's index as unchanged, and has git ignore a file whose
// removal waits. Otherwise the next commit would revert the change.
package held
