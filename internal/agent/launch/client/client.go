//go:build linux || darwin

// Package client is an agent's shell or hook: this binary, started through a link in
// a launch's folder. It hands its call to the launcher, whose socket is beside the
// link. It takes over in an initialiser, since an agent starts it several times for
// each command, and so must import no more than package call may.
package client

import (
	"errors"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/call"
)

// Socket is the name of the launcher's socket. The number is the version of what is
// said there, since the binary may be replaced while an agent runs.
const Socket = "socket2"

// Role is what an agent uses a link for.
type Role string

// The roles.
const (
	Shell  Role = "shell"
	Hook   Role = "hook"
	Search Role = "search"
	Start  Role = "start"
)

// The statuses after a failure.
const (
	HookBlocks = 2 // with any other, most agents go on with the tool call
	failed     = posix.StatusFailed
)

// HookTimeout is the limit in seconds that an agent is given for the hook. Some go on
// with the tool call after it, so the hook gives up well before.
const (
	HookTimeout  = 600
	hookDeadline = 20 * time.Second
)

// Link returns the name of a link.
func Link(agent string, role Role) string { return "deadbolt-" + agent + "-" + string(role) }

func roleOf(name string) (Role, bool) {
	for _, role := range [...]Role{Shell, Hook, Search, Start} {
		if is, _ := path.Match(Link("*", role), name); is { // the pattern is well formed
			return role, true
		}
	}
	return "", false
}

func init() {
	if len(os.Args) == 0 {
		return
	}
	folder, name := path.Split(os.Args[0])
	if role, ok := roleOf(name); ok && path.IsAbs(folder) {
		os.Exit(status(folder, name, role))
	}
}

func ask(folder, name string, role Role) (call.Answer, error) {
	var patience time.Duration
	if role == Hook {
		patience = hookDeadline
		call.IgnoreSignals() // an agent goes on with the tool call if its hook has been killed
	}
	conn, err := call.Dial(folder+Socket, patience)
	if err == nil {
		err = conn.Start(append([]string{name}, os.Args[1:]...), call.Standard)
	}
	if err != nil {
		return call.Answer{}, err
	}
	if role != Hook {
		conn.PassSignals()
	}
	answer, err := conn.Wait()
	if b := answer.Become; b != nil && err == nil {
		err = &os.PathError{Op: "run", Path: b.Path, Err: syscall.Exec(b.Path, b.Args, b.Env)}
	}
	return answer, err
}

func status(folder, name string, role Role) int {
	exit, err := ask(folder, name, role)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		_, _ = os.Stderr.WriteString("deadbolt: the launcher did not answer in time: try again\n")
		return HookBlocks
	case err != nil:
		_, _ = os.Stderr.WriteString("deadbolt: " + err.Error() + "\n  to fix it: start the agent through deadbolt again\n")
		exit.Code = failed
	}
	if exit.Signal != 0 {
		exit.Code = 128 + int(exit.Signal)
	}
	if role == Hook && exit.Code != 0 {
		return HookBlocks
	}
	return exit.Code
}
