// Package deadbolt runs commands in an operating-system sandbox. A command
// writes only in its project, cannot read credentials, and reaches only
// approved hosts, through a proxy in the calling process. It needs no cgo, no
// daemon and no deadbolt binary.
//
// # Running a command
//
// [Command] always runs its command, and always in the sandbox, as "deadbolt
// run" does. [Gate] first applies the permission rules to an agent's shell text,
// as "deadbolt gate" does; [Cmd.Decide] gives that decision and runs nothing.
//
// Both return a [Cmd], which is shaped like [os/exec.Cmd]. When its context
// ends, the command and all that it started are killed. There is no StdoutPipe:
// set a stream to one end of an [os.Pipe] or [io.Pipe].
//
// Each Cmd reads the managed, user and project settings, and its [Config] adds
// to them with the rank of flags. Commands share nothing, so any number can run
// at once under different rules. If Config.Project is empty, Dir is the project,
// so set it whenever an agent chooses Dir.
//
// # Sessions
//
// A Cmd leaves no process behind, unless it has a [Session]. Commands with the same
// Session run in one sandbox, so a server that one starts is there for the next.
//
// # Questions and denials
//
// Ask is called for a host that no rule covers, or a request that a rule asks
// about, while the connection waits. Confirm is called before a Gate command
// that needs approval: show Decision.Prompt, and note that a yes means
// unconfined if Decision.Sandboxed is false. Both should return when their
// context ends. If one is nil, the answer is no, unless Interactive is set and
// there is a terminal to ask on.
//
// OnDenial is called once for each distinct [Denial], and never after Wait has
// returned. The library prints nothing unless Explain is set.
//
// "deadbolt allow" and its like are special only in the deadbolt binary. Through
// Gate they stay in the sandbox, where they cannot work, so grant things with
// Ask and Config.
//
// # Errors
//
// An [ExitError] means that the command ran and failed; if the context ended it,
// the error also matches the context's. [ErrRefused] means that the rules or the
// user refused a Gate command. [ErrUnavailable] means that this host can make no
// sandbox, and its text gives the cause and the fix. [os/exec.ErrNotFound] means
// that the sandbox has no such program.
//
// # Your program is started again
//
// The calling program is started again as the sandbox's first process, and as the
// owner of a named Session. The library takes those processes over while packages
// are being initialised, so main never runs there. The initialisers of some
// imported packages do, so they should be quick and have no side effects.
package deadbolt
