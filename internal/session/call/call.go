//go:build linux || darwin

// Package call is the side of a process that has another run a command for it, over
// a Unix socket. It passes all that a child of its own would inherit.
//
// Such a process starts for each command, and takes over in an initialiser. Packages
// are initialised once their imports are, so this one must not import net.
package call

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/wire"
)

// Message is from the caller: first a Request, then any signals.
type Message struct {
	Request *Request
	Signal  syscall.Signal
}

// Request comes with the files that Descriptors numbers.
type Request struct {
	Args, Env   []string
	Dir         string
	Descriptors []int
	Attributes  posix.Attributes
}

// Answer is the one message to the caller.
type Answer struct {
	Code   int // meaningful when Signal is zero
	Signal syscall.Signal
	Become *BecomeError
}

// BecomeError is the error with which a handler has the caller run a program itself,
// in its own place and with its own rights.
type BecomeError struct {
	Path      string
	Args, Env []string
}

func (b *BecomeError) Error() string { return "the caller is to run " + b.Path }

// ErrLost means that the other process has gone without an answer.
var ErrLost = errors.New("the session ended before the command did")

// Standard numbers the standard input, output and error.
var Standard = [...]int{unix.Stdin, unix.Stdout, unix.Stderr}

// Start asks for args to be run with this process's directory, environment
// and attributes, and with three of its descriptors as the standard ones.
func (c Conn) Start(args []string, fds [3]int) error {
	dir, err := syscall.Getwd()
	if err != nil {
		return os.NewSyscallError("find the working directory", err)
	}
	return c.write(wire.Marshal(Message{Request: &Request{args, os.Environ(), dir, Standard[:], posix.OwnAttributes()}}), fds[:]...)
}

// PassSignals sends on those that ask a command to end. One that comes before this is
// in place ends the caller, and so the command.
func (c Conn) PassSignals() {
	go func() {
		signals := make(chan os.Signal, 16)
		for _, sig := range [...]syscall.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2} {
			if !signal.Ignored(sig) {
				signal.Notify(signals, sig)
			}
		}
		for sig := range signals {
			_ = c.write(wire.Marshal(Message{Signal: sig.(syscall.Signal)})) // Wait tells of a lost server
		}
	}()
}

// Wait returns how the command has ended, unless this process is to become another.
func (c Conn) Wait() (Answer, error) {
	answer, err := wire.Read[Answer](c.read)
	if b := answer.Become; b != nil && err == nil {
		err = &os.PathError{Op: "run", Path: b.Path, Err: syscall.Exec(b.Path, b.Args, b.Env)}
	}
	return answer, err
}
