//go:build linux || darwin

package remote

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// toServer is a message from the caller: first a call, then any signals.
type toServer struct {
	Call   *call
	Signal syscall.Signal
}

type call struct {
	Args, Env   []string
	Dir         string
	Descriptors []int
	Attributes  engine.Attributes
}

// toCaller is the one answer.
type toCaller struct {
	Exit   engine.Exit
	Become *BecomeError
}

// BecomeError is the error with which a handler has the caller run a program itself,
// in its own place and with its own rights.
type BecomeError struct {
	Path      string
	Args, Env []string
}

func (b *BecomeError) Error() string { return "the caller is to run " + b.Path }

// Call has the server at socket run args with this process's directory,
// environment and attributes, and with files as its descriptors. It passes on
// signals until the command has ended.
func Call(socket string, args []string, files []*os.File) (engine.Exit, error) {
	c, err := Dial(socket)
	if err != nil {
		return engine.Exit{}, err
	}
	defer c.Close()
	conn := &Conn[toServer, toCaller]{UnixConn: c}
	dir, err := syscall.Getwd()
	if err != nil {
		return engine.Exit{}, fmt.Errorf("find the working directory: %w", err)
	}
	open, numbers := Pack(files)
	if err := conn.Send(toServer{Call: &call{args, os.Environ(), dir, numbers, OwnAttributes()}}, open...); err != nil {
		return engine.Exit{}, err
	}
	// A signal that comes before this is in place ends the caller, and so the command.
	go func() {
		signals := make(chan os.Signal, 16)
		for _, sig := range [...]syscall.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2} {
			if !signal.Ignored(sig) {
				signal.Notify(signals, sig)
			}
		}
		for sig := range signals {
			_ = conn.Send(toServer{Signal: sig.(syscall.Signal)}) // a lost server shows below
		}
	}()
	answer, _, err := conn.Receive()
	switch {
	case err != nil:
		return engine.Exit{}, errors.Join(errors.New("the session ended before the command did"), err)
	case answer.Become != nil:
		b := answer.Become
		return engine.Exit{}, &os.PathError{Op: "run", Path: b.Path, Err: syscall.Exec(b.Path, b.Args, b.Env)}
	}
	return answer.Exit, nil
}

// OwnAttributes returns this process's. No other thread may make a file meanwhile.
func OwnAttributes() engine.Attributes {
	a := engine.Attributes{Umask: unix.Umask(0o077)}
	unix.Umask(a.Umask)
	for _, resource := range [...]int{
		unix.RLIMIT_CPU, unix.RLIMIT_FSIZE, unix.RLIMIT_DATA, unix.RLIMIT_STACK, unix.RLIMIT_CORE,
		unix.RLIMIT_NOFILE, unix.RLIMIT_MEMLOCK, unix.RLIMIT_AS,
	} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil { // it fails only for an unknown resource
			a.Limits = append(a.Limits, engine.Limit{Resource: resource, Soft: limit.Cur, Hard: limit.Max})
		}
	}
	return a
}
