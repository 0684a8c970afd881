package deadbolt

import (
	"errors"
	"io/fs"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// ErrUnavailable is matched by the error of Start when this host can make no
// sandbox. That error's text gives the cause and the fix.
//
// A program that does not exist matches [exec.ErrNotFound], and one that cannot
// be run gives an [*exec.Error].
var ErrUnavailable = errors.New("no sandbox is available")

// ErrRefused is matched by the error of Start when the permission rules or the
// user did not let a Cmd from [Gate] run. That error's text gives the reason.
var ErrRefused = errors.New("the command was refused")

// ExitError reports a command that ran and failed.
type ExitError struct {
	Code   int            // as a shell reports it: 128 plus the signal, if one ended it
	Signal syscall.Signal // zero if it exited
}

func (e *ExitError) Error() string {
	if e.Signal != 0 {
		return "signal: " + e.Signal.String()
	}
	return "exit status " + strconv.Itoa(e.Code)
}

// ExitCode returns Code, so that a caller can treat this error and an
// [*exec.ExitError] alike.
func (e *ExitError) ExitCode() int { return e.Code }

func newExitError(exit engine.Exit) *ExitError {
	if exit.Signal != 0 {
		return &ExitError{Code: 128 + int(exit.Signal), Signal: exit.Signal}
	}
	return &ExitError{Code: exit.Code}
}

// matchingError is an internal error that also matches a public one.
type matchingError struct{ internal, public error }

func (e matchingError) Error() string   { return e.internal.Error() }
func (e matchingError) Unwrap() []error { return []error{e.internal, e.public} }

func publicError(err error) error {
	if _, ok := errors.AsType[*approve.RefusedError](err); ok {
		return matchingError{err, ErrRefused}
	}
	if _, ok := errors.AsType[*engine.UnavailableError](err); ok {
		return matchingError{err, ErrUnavailable}
	}
	if e, ok := errors.AsType[*engine.ExecError](err); ok && e.NotFound {
		return matchingError{err, &exec.Error{Name: e.Name, Err: exec.ErrNotFound}}
	} else if ok {
		return matchingError{err, &exec.Error{Name: e.Name, Err: fs.ErrPermission}}
	}
	return err
}
