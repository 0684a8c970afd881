//go:build linux || darwin

// Package call is the side of a process that has another run a command for it, over
// a Unix socket. It passes all that a child of its own would inherit.
//
// Such a process starts for each command, and takes over in an initialiser. A package
// is initialised once its imports are, and after all others that are ready by then. So
// this one imports nothing that is initialised after os, which rules out strings and fmt.
package call

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
)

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
var Standard = [...]int{syscall.Stdin, syscall.Stdout, syscall.Stderr}

// Start asks for args to be run with this process's directory, environment
// and attributes, and with three of its descriptors as the standard ones.
func (c Conn) Start(args []string, fds [3]int) error {
	dir, err := syscall.Getwd()
	if err != nil {
		return os.NewSyscallError("find the working directory", err)
	}
	return c.Write(Request{args, os.Environ(), dir, posix.OwnAttributes()}.message(), fds[:]...)
}

// endings are the signals that ask a command to end.
var endings = [...]syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}

// PassSignals sends them on. One that comes before this is in place ends the caller,
// and so the command.
func (c Conn) PassSignals() {
	go func() {
		signals := make(chan os.Signal, 16)
		for _, sig := range endings {
			if !signal.Ignored(sig) {
				signal.Notify(signals, sig)
			}
		}
		for sig := range signals {
			_ = c.Write(message(decimal(sig.(syscall.Signal)))) // Wait tells of a lost server
		}
	}()
}

// IgnoreSignals is for a caller that starts no command, and takes no threads.
func IgnoreSignals() {
	for _, sig := range endings {
		signal.Ignore(sig)
	}
}

// Wait returns how the command has ended, or what this process is to become.
func (c Conn) Wait() (Answer, error) { return readAnswer(c.Read) }
