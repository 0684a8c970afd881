package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Deadbolt's own exit statuses, as env(1) has them.
const (
	exitFailed   = 125
	exitRefused  = 126
	exitNotFound = 127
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
			dieOf(e.Signal)
		}
		os.Exit(e.Code)
	}
	lines := strings.Split(strings.TrimRight(err.Error(), "\n"), "\n")
	for i, line := range lines {
		lines[i] = report.Escape(strings.ReplaceAll(line, "\t", "  "))
	}
	if _, ofCommand := errors.AsType[*engine.ExecError](err); !ofCommand && errors.Is(err, fs.ErrPermission) && os.Getenv(engine.Marker) != "" {
		lines = append(lines, "  this process is already inside a sandbox (deadbolt)")
	}
	fmt.Fprintln(os.Stderr, "deadbolt: "+strings.Join(lines, "\n"))
	if e, ok := errors.AsType[*engine.ExecError](err); ok && e.NotFound {
		os.Exit(exitNotFound)
	} else if ok || errors.Is(err, deadbolt.ErrRefused) {
		os.Exit(exitRefused)
	}
	os.Exit(exitFailed)
}
