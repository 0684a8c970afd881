//go:build linux

package notify

import (
	"bytes"
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

// pidfdThread is PIDFD_THREAD, from Linux 6.9.
const pidfdThread = unix.O_EXCL

// errRestart is the kernel's ERESTARTSYS, which it turns into EINTR or into a
// new attempt, as the signal's handler asks.
const errRestart = unix.Errno(512)

// handle is one way into a thread. It stays bound to that thread, and fails
// once the thread has ended, even if its ID is in use again.
type handle uint8

const (
	handlePidfd handle = iota
	handleProc
	handleStatus
	handleKinds
)

// threadCache keeps one worker's handles on its recent callers.
type threadCache [16][handleKinds]struct{ tid, fd int }

func (t *threadCache) close() {
	for _, slots := range t {
		for _, slot := range slots {
			if slot.tid != 0 {
				_ = unix.Close(slot.fd)
			}
		}
	}
}

// with calls use on a handle, and again on a new one if a cached one fails.
func (c *Call) with(kind handle, use func(fd int) (int, error)) (int, error) {
	slot := &c.threads[c.TID%len(c.threads)][kind]
	if slot.tid == c.TID {
		if result, err := use(slot.fd); err == nil {
			return result, nil
		}
	}
	fd, err := openHandle(kind, c.TID)
	if err != nil {
		return -1, err
	}
	if slot.tid != 0 {
		_ = unix.Close(slot.fd)
	}
	slot.tid, slot.fd = c.TID, fd
	return use(fd)
}

func openHandle(kind handle, tid int) (int, error) {
	proc := "/proc/" + strconv.Itoa(tid)
	switch kind {
	case handleProc:
		return unix.Open(proc, unix.O_PATH|unix.O_CLOEXEC, 0)
	case handleStatus:
		return unix.Open(proc+"/status", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	default:
		fd, err := unix.PidfdOpen(tid, pidfdThread)
		if errors.Is(err, unix.EINVAL) {
			return unix.PidfdOpen(tid, 0)
		}
		return fd, err
	}
}

// Dup returns a copy of one of the caller's descriptors, to be closed.
func (c *Call) Dup(fd int) (int, error) {
	get := func(pidfd int) (int, error) { return unix.PidfdGetfd(pidfd, fd, 0) }
	dup, err := c.with(handlePidfd, get)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		return dup, err
	}
	// Before Linux 6.9 only the first thread of a process has a pidfd.
	pid, err := c.PID()
	if err != nil {
		return -1, err
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(pidfd)
	return get(pidfd)
}

// Locate returns a descriptor, to be closed, for what the caller's descriptor
// refers to, or with AT_FDCWD for its working directory. Unlike Dup it works
// where a container forbids pidfd_getfd, but may give a mere O_PATH descriptor.
func (c *Call) Locate(fd int) (int, error) {
	if fd == unix.AT_FDCWD {
		return c.follow("cwd")
	}
	dup, err := c.Dup(fd)
	if err == nil || errors.Is(err, unix.EBADF) {
		return dup, err
	}
	dup, err = c.follow("fd/" + strconv.Itoa(fd))
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return dup, err
}

// Stat looks up a path from one of the caller's descriptors, or from AT_FDCWD.
// Links in the path are followed as this process would, /proc/self included.
func (c *Call) Stat(fd int, path string, st *unix.Stat_t) error {
	switch {
	case path != "" && path[0] == '/':
		return unix.Stat(path, st)
	case fd == unix.AT_FDCWD:
		path = "cwd/" + path
	default:
		path = "fd/" + strconv.Itoa(fd) + "/" + path
	}
	_, err := c.with(handleProc, func(proc int) (int, error) { return 0, unix.Fstatat(proc, path, st, 0) })
	return err
}

// Root returns an O_PATH descriptor, to be closed, for the caller's root.
func (c *Call) Root() (int, error) { return c.follow("root") }

func (c *Call) follow(link string) (int, error) {
	return c.with(handleProc, func(proc int) (int, error) {
		return unix.Openat(proc, link, unix.O_PATH|unix.O_CLOEXEC, 0)
	})
}

// Umask returns the caller's umask.
func (c *Call) Umask() (int, error) {
	status, err := c.status()
	if err != nil {
		return 0, err
	}
	c.singleThreaded = bytes.Contains(status, []byte("\nThreads:\t1\n"))
	mask, err := field(status, "\nUmask:\t", 8)
	return int(mask), err
}

// PID returns the process that the calling thread belongs to.
func (c *Call) PID() (int, error) {
	status, err := c.status()
	if err != nil {
		return 0, err
	}
	pid, err := field(status, "\nTgid:\t", 10)
	return int(pid), err
}

// Interrupted tells a handler that waits whether to give up, and with which
// error to fail: the caller has gone, or has a signal to handle. Ask every few
// milliseconds.
func (c *Call) Interrupted() error {
	if c.surplus {
		return unix.ENOMEM
	}
	if !c.Valid() {
		return unix.ESRCH
	}
	status, err := c.status()
	if err != nil {
		return nil //nolint:nilerr // A caller that cannot be looked at goes on waiting.
	}
	blocked, _ := field(status, "\nSigBlk:\t", 16)
	own, _ := field(status, "\nSigPnd:\t", 16)
	shared, _ := field(status, "\nShdPnd:\t", 16)
	threads, _ := field(status, "\nThreads:\t", 10)
	seenBefore := c.shared
	c.shared = shared&^blocked != 0
	switch {
	case own&^blocked != 0, c.shared && threads == 1:
		return errRestart
	case c.shared && seenBefore:
		// No other thread has taken the signal. It may still not be this one's,
		// and then errRestart would reach the program as it is.
		return unix.EINTR
	}
	return nil
}

func (c *Call) status() ([]byte, error) {
	n, err := c.with(handleStatus, func(fd int) (int, error) { return unix.Pread(fd, c.buf[:], 0) })
	return c.buf[:max(n, 0)], err
}

func field(status []byte, label string, base int) (uint64, error) {
	_, rest, _ := bytes.Cut(status, []byte(label))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return strconv.ParseUint(string(value), base, 64)
}
