// Package deadbolt runs commands in an operating-system sandbox. A command
// writes only in its project, cannot read credentials, and reaches only
// approved hosts, through a proxy in the calling process.
//
// [Cmd] is shaped like [os/exec.Cmd]. Commands share nothing, so any number can
// run at once under different rules. [Command] always confines; [Gate] puts the
// permission rules, the modes and the escape hatch in front.
//
// The calling program is started again as the sandbox's first process. That is
// taken over while packages are being initialised, before main runs, so the
// initialisers of imported packages should have no side effects.
package deadbolt
