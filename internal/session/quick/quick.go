//go:build linux || darwin

// Package quick lets the plainest `deadbolt run` join a running session before most
// of the program has been initialised. Whatever it does not recognise, or cannot
// begin, takes the ordinary way, which also words the errors.
//
// It must not import net, which is initialised late.
package quick

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/call"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/greeting"
)

func init() {
	name, args := parse(os.Args, os.Getenv(greeting.NameVariable))
	state, usual := stateHome(os.Getenv)
	if len(args) == 0 || !usual || hasTerminal() {
		return
	}
	dir, err := syscall.Getwd() // which has no link in it
	if err != nil {
		return
	}
	if conn, ok := greeting.Enter(folder(state, dir)+"/"+name, args); ok {
		os.Exit(follow(conn, name))
	}
}

// parse returns no command unless the line is `run [--session NAME] COMMAND…` or the
// same with -c, and has a session.
func parse(line []string, name string) (session string, command []string) {
	if len(line) < 3 || line[1] != "run" || isLink(line[0]) {
		return "", nil
	}
	args := line[2:]
	if given, ok := strings.CutPrefix(args[0], "--session="); ok {
		name, args = given, args[1:]
	} else if args[0] == "--session" && len(args) > 1 {
		name, args = args[1], args[2:]
	}
	switch {
	case !greeting.IsName(name), len(args) == 0, slices.ContainsFunc(args, namesDescriptor):
		return "", nil
	case args[0] == "--":
		return name, args[1:]
	case args[0] == "-c" && len(args) == 2:
		return name, shell.Script(args[1])
	case strings.HasPrefix(args[0], "-"):
		return "", nil
	}
	return name, args
}

// isLink reports whether the program has been started in a role that has its own arguments.
func isLink(program string) bool {
	name := path.Base(program)
	return name == "srt" || strings.HasPrefix(name, "deadbolt-")
}

func namesDescriptor(arg string) bool { return strings.Contains(arg, "/fd/") }

// hasTerminal reports whether there is one to ask at, and to share with the command.
func hasTerminal() bool {
	fd, err := syscall.Open("/dev/tty", syscall.O_RDWR|syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0)
	if err == nil {
		syscall.Close(fd)
	}
	return err == nil
}

// stateHome is usual unless a variable has moved it. It could then lie in the project,
// where a command may listen, and only the ordinary way checks that.
func stateHome(getenv func(string) string) (dir string, usual bool) {
	dir, moved := getenv("HOME")+"/.local/state", getenv("XDG_STATE_HOME")
	return dir, path.IsAbs(getenv("HOME")) && (moved == "" || moved == dir)
}

// folder is state.SessionsFolder.
func folder(state, project string) string {
	sum := sha256.Sum256([]byte(project))
	return state + "/deadbolt/sessions/" + hex.EncodeToString(sum[:8])
}

// follow returns the status to exit with.
func follow(conn call.Conn, name string) int {
	conn.PassSignals()
	answer, err := conn.Wait()
	switch {
	case errors.Is(err, call.ErrLost):
		return fail("the session " + name + " " + greeting.Died)
	case err != nil:
		return fail("the session " + name + " cannot be understood: " + err.Error())
	case answer.Become != nil:
		return fail("the session " + name + " cannot be understood: it has the caller run a program")
	case answer.Signal != 0:
		posix.DieOf(answer.Signal) // a shell leaves a loop only if its child really died of SIGINT
		return 128 + int(answer.Signal)
	}
	return answer.Code
}

func fail(why string) int {
	_, _ = os.Stderr.WriteString("deadbolt: " + why + "\n") // the status says it too
	return posix.StatusFailed
}
