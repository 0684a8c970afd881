//go:build linux || darwin

// Package terminal makes a sandboxed command behave as the foreground job of
// this process, and asks the user questions on the terminal that they share.
package terminal

import (
	"context"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Terminal is the controlling terminal. Its methods accept a nil receiver,
// which stands for none.
type Terminal struct {
	fd     int
	asking sync.Mutex

	mu       sync.Mutex
	withdraw context.CancelFunc // ends the open question
}

// Open returns the controlling terminal, or nil.
func Open() *Terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	return &Terminal{fd: fd}
}

// Close waits for an open question to end.
func (t *Terminal) Close() {
	if t != nil {
		t.interrupt()
		t.asking.Lock()
		defer t.asking.Unlock()
		unix.Close(t.fd)
		t.fd = -1
	}
}

func (t *Terminal) foreground() int {
	group, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	if err != nil {
		return -1
	}
	return int(int32(group)) // the kernel wrote 32 bits
}

func (t *Terminal) setForeground(group int) error {
	return unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group)
}

// InForeground reports whether this process may use the terminal now.
func (t *Terminal) InForeground() bool { return t != nil && t.foreground() == unix.Getpgrp() }

// Job picks the process group for a command with these descriptors. It gets its
// own, so that `kill 0` stays inside and a shell inside can do job control,
// unless others in this group need the terminal too: a script that Ctrl-C must
// also end, or the pager at the end of a pipeline.
func (t *Terminal) Job(files []*os.File) engine.Job {
	if t == nil {
		return engine.JobBackground
	}
	shared := unix.Getpgrp() != os.Getpid()
	for _, f := range files[:min(3, len(files))] {
		if info, err := f.Stat(); err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 {
			shared = true
		}
	}
	switch {
	case shared:
		return engine.JobShared
	case t.InForeground():
		return engine.JobForeground
	}
	return engine.JobBackground
}
