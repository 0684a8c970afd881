// Package engine is the contract between package sandbox and the code that builds a
// sandbox on one operating system.
package engine

import (
	"maps"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Sandbox lasts for any number of commands. What one starts, the next can use.
type Sandbox interface {
	// Exec starts the spec's command, once the spec's rules are in force.
	Exec(Spec) (Process, error)

	// Update puts the spec's rules in force, and ignores its command but for Notice.
	Update(Spec) error

	// Processes lists what is running.
	Processes() []Running

	// Close ends every process, and returns when the host has been tidied.
	Close()
}

// Running is a process in a Sandbox.
type Running struct {
	Command uint64 // the ID of the one that started it
	PID     int    // as commands see it
	Args    []string
	Ports   []uint16 // on which it listens

	OwnLoopback bool // they are the sandbox's, and not the host's
}

// Spec is what a sandbox is built from, and a command to run in it.
type Spec struct {
	Dirs project.Dirs

	// Policy serves to choose an engine. The one that is chosen puts in its place
	// what Final returns for its abilities, and enforces that. It adds no rule.
	Policy *policy.Policy
	Final  func(policy.Abilities) *policy.Policy

	// Replace maps the path of an existing file to the content that the
	// command sees in its place.
	Replace map[string][]byte

	// Adapt is the same for files that hold no secret, so that it does no harm
	// if the real one shows after all.
	Adapt map[string][]byte

	// Names are some of the answers of the Router's resolver, for a hosts file.
	Names map[string]netip.Addr

	// Caches, unless nil, gets the final policy and Env. It returns the assignments that
	// tell tools where their caches are, and more files to Adapt. See SetUpCaches.
	Caches func(final *policy.Policy, env []string) ([]string, map[string][]byte, error)

	Trace bool // report blocked reads too

	// In a Sandbox, the rules take the place of those that have the same Origin and
	// were Loaded earlier. Commands of other origins keep theirs.
	Origin string
	Loaded time.Time

	// Drafts, unless nil, is called for each guard that starts. The guard sends what
	// is written to protected names through the file, which the engine closes. It
	// calls ended once that guard has gone.
	Drafts func(final *policy.Policy) (f *os.File, ended func(), err error)

	Command
}

// SetUpCaches completes a spec that has its final policy.
func (s *Spec) SetUpCaches() error {
	if s.Caches == nil {
		return nil
	}
	env, files, err := s.Caches(s.Policy, s.Env)
	if s.Env = MergeEnv(s.Env, env); len(files) > 0 {
		files = maps.Clone(files)
		maps.Copy(files, s.Adapt)
		s.Adapt = files
	}
	return err
}

// Command is one command.
type Command struct {
	ID    uint64 // from 1, and unique in its Sandbox
	Text  string // for messages
	Args  []string
	Env   []string   // without proxy variables, which the engine adds through Network
	Dir   string     // absolute
	Files []*os.File // the command's descriptors by number; nil is closed
	Job   Job

	Resources Resources

	// Makes, unless nil, reports whether the command has to find a granted path missing
	// if it is, and not made empty beforehand.
	Makes func(path string) bool

	// Journal, unless nil, is called before the command starts; just before, unless it is
	// guarded. The guard records its changes in the file that is returned, unless that is nil.
	Journal func(guarded bool) *os.File

	// These count only in a Sandbox. OnTerminal gets the master of the Terminal.
	Attributes *posix.Attributes
	Terminal   *Terminal
	OnTerminal func(master *os.File)

	Network Network
	Router  Router              // the same proxy
	Deny    func(report.Denial) // safe for concurrent use
	Notice  func(string)        // one line for the user; safe for concurrent use
}

// Terminal asks for a pseudo-terminal in the place of some of the first three descriptors.
type Terminal struct {
	Descriptors   []int
	Rows, Columns uint16
	Cooked        bool // the user's terminal echoes and ends lines, so this one must not
}

// Resources bounds a command together with all that it starts. Zero is no bound.
type Resources struct {
	Memory    int64 // in bytes
	Processes int
}

// Network is the proxy as an engine sees it.
type Network interface {
	// Serve answers HTTP, CONNECT and SOCKS5 on l until the session ends, and
	// returns at once. A client must give the token, unless it is empty.
	Serve(l net.Listener, token string)

	// ServeConn is Serve for one client.
	ServeConn(c net.Conn, token string)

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

// Process is a running command.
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

	// Kill ends the command and all that it started.
	Kill() error

	// Wait returns when no process is left and the host has been tidied. In a Sandbox
	// it returns when the command's own process has ended.
	Wait() (Exit, error)

	// Gone is closed when nothing is left of the command. If it left nothing behind,
	// that is before Wait returns.
	Gone() <-chan struct{}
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

	Resources string // how they are bounded: ByCgroup or ByPolling
	Sessions  string // what a user should know about them with this engine

	Abilities policy.Abilities
}

// The ways to bound a command's Resources.
const (
	ByCgroup  = "cgroup"
	ByPolling = "polling"
)

// Reaper is a Process in a sandbox of its own, whose Wait may return while the
// engine's last process is still exiting. Reap waits for that.
type Reaper interface{ Reap() }
