package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/deadbolt-sandbox/deadbolt"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// status returns the error with which a command ends silently with that status.
func status(code int) error { return exitStatus(engine.Exit{Code: code}) }

// exitStatus returns the error that ends deadbolt as a command ended.
func exitStatus(e engine.Exit) error {
	switch {
	case e.Signal != 0:
		return &deadbolt.ExitError{Code: 128 + int(e.Signal), Signal: e.Signal}
	case e.Code != 0:
		return &deadbolt.ExitError{Code: e.Code}
	}
	return nil
}

// exit ends the process with the status that err stands for.
func exit(err error) {
	if err == nil {
		os.Exit(0)
	}
	if e, ok := errors.AsType[*deadbolt.ExitError](err); ok {
		if e.Signal != 0 {
			// A shell leaves a loop only if its child really died of SIGINT.
			posix.DieOf(e.Signal)
		}
		os.Exit(e.Code)
	}
	fmt.Fprintln(os.Stderr, report.ErrorText(err))
	if _, ofCommand := errors.AsType[*engine.ExecError](err); !ofCommand && errors.Is(err, fs.ErrPermission) && os.Getenv(engine.Marker) != "" {
		fmt.Fprintln(os.Stderr, "  this process is already inside a sandbox (deadbolt)")
	}
	if errors.Is(err, deadbolt.ErrRefused) {
		os.Exit(posix.StatusRefused)
	}
	os.Exit(engine.StatusFor(err))
}
