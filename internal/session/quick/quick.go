//go:build linux || darwin

// Package quick lets the plainest `deadbolt run` join a running session before most
// of the program has been initialised. Whatever it does not recognise, or cannot
// begin, takes the ordinary way, which also words the errors.
//
// It must import no more than package call may.
package quick

import (
	"crypto/sha256"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/call"
)

func init() {
	name, args := parse(os.Args, os.Getenv(call.NameVariable))
	if len(args) == 0 || hasTerminal() {
		return
	}
	dir, err := syscall.Getwd() // which has no link in it
	if err != nil {
		return
	}
	if conn, ok := call.Enter(folder(dir, os.Getenv)+"/"+name, args); ok {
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
	case !call.IsName(name), len(args) == 0, slices.ContainsFunc(args, namesDescriptor):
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
	name := program[strings.LastIndexByte(program, '/')+1:]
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

// folder is state.SessionsFolder. The owner checks that it is the right one.
func folder(project string, getenv func(string) string) string {
	const digits = "0123456789abcdef" // encoding/hex imports fmt
	state := getenv("XDG_STATE_HOME")
	if !strings.HasPrefix(state, "/") {
		state = getenv("HOME") + "/.local/state"
	}
	path, sum := []byte(state+"/deadbolt/sessions/"), sha256.Sum256([]byte(project))
	for _, b := range sum[:8] {
		path = append(path, digits[b>>4], digits[b&0xf])
	}
	return string(path)
}

// follow returns the status to exit with.
func follow(conn call.Conn, name string) int {
	conn.PassSignals()
	answer, err := conn.Wait()
	switch {
	case errors.Is(err, call.ErrLost):
		return fail("the session " + name + " " + call.Died)
	case err != nil:
		return fail("the session " + name + " cannot be understood: " + err.Error())
	case answer.Signal != 0:
		posix.DieOf(answer.Signal) // a shell leaves a loop only if its child really died of SIGINT
		return 128 + int(answer.Signal)
	}
	return answer.Code
}

func fail(why string) int {
	_, _ = os.Stderr.WriteString("deadbolt: " + why + "\n") // the status says it too
	return 125
}
