//go:build linux

// Package protocol carries messages and descriptors between the supervisor and init
// over a socket pair.
package protocol

import (
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// Order is a message to init. One field is set.
type Order struct {
	Plan     *plan.Plan // with the command's descriptors
	Signal   syscall.Signal
	Continue *Continue
	Stopped  bool // answered by Done, with an error unless the command is stopped now
	Freeze   bool // answered by Done
	Thaw     bool // answered by Done
}

// Continue resumes a stopped command.
type Continue struct {
	Foreground bool
}

// Event is a message from init. One field is set.
type Event struct {
	Proxy   bool // with the listener that the proxy is to serve
	Gateway *Gateway
	Started bool
	Failed  *StartError
	Denial  *report.Denial
	Notice  string
	Stopped syscall.Signal
	Done    *Done
	Exit    *engine.Exit
}

// StartError says why the command did not start.
type StartError struct {
	Exec    *engine.ExecError // the sandbox stood, and the program would not run
	Message string
	Errno   syscall.Errno
}

// Err returns the failure as an error.
func (f *StartError) Err() error {
	if f.Exec != nil {
		return f.Exec
	}
	return f
}

func (f *StartError) Error() string { return f.Message }
func (f *StartError) Unwrap() error { return f.Errno }

// Done answers an order.
type Done struct {
	Error string
}
