//go:build linux

// Package guard makes the command's changes to guarded folders for it, after
// asking the policy.
//
// Landlock gives the command no write rights of its own there. So whenever the
// guard lets a call continue, cannot follow it, or dies, the kernel refuses, and
// a caller that changes its arguments meanwhile gains nothing. When the guard
// acts, it acts on the very folder that it judged, through a descriptor.
//
// The process that runs it must have no more rights on files than the command
// would have natively: no file capabilities, and a Landlock domain limited to the
// writable folders. The guard changes that process's umask.
//
// # Which calls stop
//
// Those that change a path: open for writing, mkdir, mknod, symlink, link,
// rename, unlink, rmdir, truncate and chmod. Reads do not stop, except through
// openat2, whose flags a filter cannot see. The guard reads the path once,
// resolves it to an open folder, asks the policy, and makes the call under the
// caller's umask. It refuses with EACCES, or with EXDEV where a copy could be
// judged name by name. Outside the writable folders the kernel answers EROFS.
//
// Repeated denials are dropped, and after 1,024 only ten a second are passed on.
//
// # What a program can notice
//
//   - A stopped call fails with EINTR if a signal whose handler lacks SA_RESTART
//     arrives before init has received the call.
//   - Landlock reports itself as disabled, since a domain made inside would not
//     bind init.
//   - F_GETFL shows O_NOFOLLOW, and audit tools name init as the process that
//     made a file.
//   - Seen from another process, a writer's CPU affinity narrows for an instant.
//   - Another process's /proc/PID/fd and /proc/PID/cwd cannot be used to write
//     into the project.
//   - Capabilities in a nested user namespace do not override the modes of files
//     that init writes.
//   - Under bubblewrap and the landlock engine, PR_SET_DUMPABLE cannot hide a
//     process's memory, which init must read.
//
// To find other differences, a seeded test makes random calls from eight threads,
// natively and guarded, and compares each result and the final tree.
package guard
