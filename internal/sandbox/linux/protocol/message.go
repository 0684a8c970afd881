//go:build linux

// Package protocol carries messages and descriptors between the supervisor and init
// over a socket pair.
//
// A sandbox gets Open, then Exec for each command, and then Close. The keeper of
// a session gets Keep in the place of Open, and then Spawn for each sandbox.
package protocol

import (
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// CommandID numbers the commands of one supervisor from 1.
type CommandID uint64

// Order is a message to init. One field is set, besides Command.
type Order struct {
	Command CommandID // the one that the order is about

	Open     *Open
	Exec     *Exec
	Close    *Close
	Signal   syscall.Signal
	Continue *Continue
	Stopped  bool // answered by Done, with an error unless the command is stopped now
	Freeze   bool // answered by Done
	Thaw     bool // answered by Done
	Publish  bool // ports appear on the host from now on; answered by Done once the open ones have

	Keep  *Keep
	Spawn *View // with init's end of a socket pair; answered by Done
	Cover *View // its mounts are added, and the overlays refreshed; answered by Done
}

// Open builds the sandbox.
type Open struct {
	Plan   plan.Plan
	Shared []Shared // what each descriptor sent with it is
}

// Shared names a descriptor that init keeps for as long as it lives.
type Shared string

// Drafts is where the guard sends what is written to protected names.
const Drafts Shared = "drafts"

// Guards is the file through which the guards of one user's runs cooperate.
const Guards Shared = "guards"

// Exec starts a command.
type Exec struct {
	Args        []string // none in a trial, which only builds the sandbox
	Env         []string
	Dir         string
	Descriptors []int    // the number that each descriptor sent with it gets, or Journal or Cgroup
	Absent      []string // granted placeholders, to be removed once they are mounted

	Attributes *posix.Attributes
	Terminal   *engine.Terminal
	Resources  engine.Resources
}

// Journal marks the descriptor in which the guard records a command's changes.
const Journal = -1

// Cgroup marks the descriptor through which a command joins its cgroup.
const Cgroup = -2

// Tasks returns how many processes and threads together are surely enough for a
// command within these bounds, or zero.
func Tasks(r engine.Resources) int {
	const threadsEach, spare, mostInLinux = 16, 1024, 1 << 22
	if r.Processes == 0 {
		return 0
	}
	return min(spare+threadsEach*min(r.Processes, mostInLinux), mostInLinux)
}

// Close ends the sandbox once no command is running. What they left is stopped.
type Close struct {
	Now bool // the running commands are stopped too
}

// Continue resumes a stopped command.
type Continue struct {
	Foreground bool
}

// Keep makes init the keeper of a session's namespaces.
type Keep struct {
	FirstPID int
}

// View is the file system of one of a keeper's sandboxes.
type View struct {
	ID   int
	Tree plan.Tree
}

// Event is a message from init. One field is set, besides Command.
type Event struct {
	Command CommandID // zero if it is about the sandbox

	Proxy    bool // with the listener that the proxy is to serve
	Gateway  *Gateway
	Probe    int // asks on a line whether a process outside has that ID
	Reshape  *Reshape
	Private  bool // the command listens on a port that is not published
	Terminal bool // with the master of the command's pseudo-terminal
	Started  bool
	Failed   *StartError
	Denial   *report.Denial
	Notice   string
	Stopped  syscall.Signal
	Done     *Done
	Exit     *Exit
	Gone     bool // the last of the processes that a command left has ended
	Closed   *Closed
}

// Reshape asks on a line for a granted path to be removed or, if Mode is not zero,
// made again as an empty file or folder.
type Reshape struct {
	Path string
	Mode uint32
}

// Exit reports the end of a command's own process.
type Exit struct {
	Code    int
	Signal  syscall.Signal
	Lingers bool // it has left processes, and Gone follows
}

// Closed is init's last word.
type Closed struct {
	Leftover []string // names of the background processes that were stopped
}

// StartError says why a sandbox or a command did not start.
type StartError struct {
	Exec    *engine.ExecError // the sandbox stood, and the program would not run
	Message string
	Errno   syscall.Errno
	Overlay bool // it is the cause of a plan.OverlayError
}

// Err returns the failure as an error.
func (f *StartError) Err() error {
	if f.Exec != nil {
		return f.Exec
	}
	if f.Overlay {
		return &plan.OverlayError{Err: f}
	}
	return f
}

func (f *StartError) Error() string { return f.Message }
func (f *StartError) Unwrap() error { return f.Errno }

// Done answers an order.
type Done struct {
	Failed *StartError
}
