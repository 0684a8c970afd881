package engine

import (
	"errors"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
)

// UnavailableError means that this host cannot build the sandbox. Nothing ran.
type UnavailableError struct {
	Code  string // a fixed word for the cause, such as "apparmor"
	Cause string // what is missing or forbidden
	Fix   string // the narrowest remedy
}

func (e *UnavailableError) Error() string {
	text := "cannot make a sandbox: " + e.Cause
	if e.Fix != "" {
		text += "\n  to fix it: " + e.Fix
	}
	return text
}

// ExecError means that the sandbox was built but the command did not start.
type ExecError struct {
	Name     string
	Cause    string
	NotFound bool
}

func (e *ExecError) Error() string { return e.Name + ": " + e.Cause }

// StatusFor returns the exit status for an error that kept a command from running.
func StatusFor(err error) int {
	switch e, ofCommand := errors.AsType[*ExecError](err); {
	case !ofCommand:
		return posix.StatusFailed
	case e.NotFound:
		return posix.StatusNotFound
	}
	return posix.StatusRefused
}
