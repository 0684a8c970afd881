// Package engine is the contract between a session and the code that builds a
// sandbox on one operating system.
package engine

import (
	"net"
	"os"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Spec is one command to confine.
type Spec struct {
	Policy *policy.Policy // complete: built-in rules added, links resolved
	Site   project.Site

	Args  []string
	Env   []string   // without proxy variables, which the engine adds through Network
	Dir   string     // absolute
	Files []*os.File // the command's descriptors by number; nil is closed

	// Replace maps the path of an existing file to the content that the
	// command sees in its place.
	Replace map[string][]byte

	// Adapt is the same for files that hold no secret, so that it does no harm
	// if the real one shows after all.
	Adapt map[string][]byte

	Job   Job
	Trace bool // report blocked reads too

	Network Network
	Router  Router              // the same proxy
	Deny    func(report.Denial) // safe for concurrent use
	Notice  func(string)        // one line for the user; safe for concurrent use
}

// Network is the proxy as an engine sees it.
type Network interface {
	// Serve answers HTTP, CONNECT and SOCKS5 on l until the session ends, and
	// returns at once. A client must give the token, unless it is empty.
	Serve(l net.Listener, token string)

	// Env returns the variables that point programs at a proxy on addr.
	Env(addr, token string) []string
}

// Job says how the command relates to this process's terminal and group.
type Job uint8

// The ways to run a job.
const (
	JobDetached   Job = iota // a session of its own, with no controlling terminal
	JobBackground            // a process group of its own
	JobForeground            // a process group of its own, which gets the terminal
	JobShared                // this process's group, as in a pipeline on a terminal
)

// Process is a running sandbox.
type Process interface {
	// Signal sends sig to the command, unless the command has just had it as
	// a member of this process's job.
	Signal(sig syscall.Signal) error

	// Stops delivers the signal each time the command is stopped by one.
	Stops() <-chan syscall.Signal

	// Continue resumes the command's group, and first gives it the terminal
	// if foreground is set.
	Continue(foreground bool) error

	// Owns reports whether the process group pgid is inside the sandbox.
	Owns(pgid int) bool

	// Freeze halts every process inside, so that none can read or write the
	// terminal. thaw resumes them, and fails if any ran in the meantime.
	Freeze() (thaw func() error, err error)

	// Kill ends every process inside.
	Kill() error

	// Wait returns when no process is left and the host has been tidied.
	Wait() (Exit, error)
}

// Exit is how a command ended.
type Exit struct {
	Code     int            // meaningful when Signal is zero
	Signal   syscall.Signal // the signal that killed it
	Leftover []string       // names of the background processes that were stopped
}

// Info describes the engine that would run a policy on this host.
type Info struct {
	Name   string   // "namespaces", "bubblewrap", "landlock" or "seatbelt"
	Guard  bool     // writes are checked name by name
	Weaker []string // each promise that holds only in part here, and why
}
