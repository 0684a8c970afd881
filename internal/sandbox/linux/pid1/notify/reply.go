//go:build linux

package notify

import (
	"errors"

	"golang.org/x/sys/unix"
)

// maxLater bounds the calls that wait off the workers. Each may hold a thread,
// and the Go runtime aborts at 10,000.
const maxLater = 2048

// Reply is a handler's answer. The zero value makes the call return 0.
type Reply struct {
	kind    replyKind
	value   int64
	errno   unix.Errno
	cloexec bool
	later   Handler
	then    func(failure error) error
}

type replyKind uint8

const (
	replyValue replyKind = iota
	replyContinue
	replyFile
	replyLater
	replyNone // another Call answers
)

// Continue lets the kernel make the call with the caller's own rights.
func Continue() Reply { return Reply{kind: replyContinue} }

// Return makes the call succeed with a value.
func Return(value int64) Reply { return Reply{value: value} }

// Fail makes the call fail with the error number in err, or EIO if it has none.
// With a nil error the call returns 0.
func Fail(err error) Reply {
	if err == nil {
		return Reply{}
	}
	return Reply{errno: errnoOf(err)}
}

func errnoOf(err error) unix.Errno {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return unix.EIO
}

// File makes the call return a copy of fd, which the server then closes.
func File(fd int, cloexec bool) Reply {
	return Reply{kind: replyFile, value: int64(fd), cloexec: cloexec}
}

// Then has f called once the caller has the file, or with the reason why it cannot
// have it, while the file is still open here. The call fails with what f returns.
func (r Reply) Then(f func(failure error) error) Reply {
	r.then = f
	return r
}

// Later runs a handler that may wait on a goroutine of its own. The caller is
// deaf to all but fatal signals meanwhile: see Call.Interrupted. The handler
// always runs, so it can release what was acquired for it; when too many calls
// wait already, Call.Interrupted tells it to give up at once.
func Later(h Handler) Reply { return Reply{kind: replyLater, later: h} }

// handOver gives the caller the file in r, if any, and returns what to tell it.
//
// The kernel can install and answer in one step, but the caller would then run
// while the file is still open here: executing it would fail with ETXTBSY, and a
// lock on it would outlive the caller's close. And if this process were stopped or
// frozen during that step, the caller's open would return descriptor 0.
func (c *Call) handOver(r Reply) Reply {
	if r.kind != replyFile {
		return r
	}
	theirs, err := c.addFDNearby(int(r.value), r.cloexec)
	if r.then != nil {
		err = r.then(err)
	}
	_ = unix.Close(int(r.value))
	if err != nil {
		return Fail(err)
	}
	return Return(int64(theirs))
}

func (c *Call) answer(r Reply) {
	switch r.kind {
	case replyValue, replyContinue:
		if c.attempt == nil {
			c.send(r)
		} else if !c.server.restarts.finish(c, r) {
			c.answer(Later(c.attempt.handler))
		}
	case replyFile:
		c.answer(c.handOver(r))
	case replyLater:
		detached := &Call{Number: c.Number, Args: c.Args, TID: c.TID, id: c.id, server: c.server, attempt: c.attempt, threads: new(threadCache)}
		detached.surplus = c.server.later.Add(1) > maxLater
		go func() {
			defer detached.server.later.Add(-1)
			defer detached.threads.close()
			detached.answer(r.later(detached))
		}()
	}
}
