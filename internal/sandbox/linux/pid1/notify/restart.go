//go:build linux

package notify

import (
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Before Linux 5.19 a signal takes a caller away from a call that is being
// served, and the restarted call arrives as a new one. A second connect would
// fail with EISCONN, and a second send would repeat the data. So the last such
// call of each thread is remembered, and its restart gets the first one's result.
// The guard needs a later kernel than that.
type restarts struct {
	mu   sync.Mutex
	last map[int]*attempt // by thread
}

// attempt is one call together with its restarts.
type attempt struct {
	identity
	replaced identity // the same with the socket that takes the place of the caller's, if any
	handler  Handler
	id       uint64      // of the latest restart
	answered bool        // that restart
	stale    atomic.Bool // the handler found its caller gone, and may have given up for that
	done     bool
	result   Reply
}

// identity is the same for a call and its restart.
type identity struct {
	number  uintptr
	args    [6]uint64
	socket  uint64 // its inode
	address string
}

func (a *attempt) is(id identity) bool { return a != nil && (id == a.identity || id == a.replaced) }

func identify(c *Call) (identity, bool) {
	id := identity{number: c.Number, args: c.Args}
	switch c.Number {
	case unix.SYS_CONNECT:
		address := c.buf[:min(c.Args[2], unix.SizeofSockaddrAny)]
		if c.Read(c.Args[1], address) != nil {
			return id, false
		}
		id.address = string(address)
	case unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG:
	default:
		return id, false
	}
	socket, err := c.Dup(c.Int(0))
	if err != nil {
		return id, false
	}
	defer unix.Close(socket)
	id.socket = inode(socket)
	return id, true
}

func inode(fd int) uint64 {
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st) // the descriptor is open
	return st.Ino
}

func (r *restarts) serve(c *Call, handler Handler) Reply {
	if r == nil {
		return handler(c)
	}
	id, tracked := identify(c)
	if !tracked {
		return handler(c)
	}
	if reply, restarted := r.begin(c, id, handler); restarted {
		return reply
	}
	return handler(c)
}

func (r *restarts) begin(c *Call, id identity, handler Handler) (reply Reply, restarted bool) {
	const mostThreads = 4096
	r.mu.Lock()
	defer r.mu.Unlock()
	switch a := r.last[c.TID]; {
	case a != nil && a.id > c.id:
		return Reply{kind: replyNone}, true // another worker has its successor already
	case a.is(id) && a.done:
		a.id, a.answered, c.attempt = c.id, false, a
		return a.result, true
	case a.is(id):
		a.id, a.answered = c.id, false
		return Reply{kind: replyNone}, true
	}
	if r.last == nil {
		r.last = map[int]*attempt{}
	} else if len(r.last) > mostThreads {
		maps.DeleteFunc(r.last, func(_ int, a *attempt) bool { return a.done })
	}
	c.attempt = &attempt{identity: id, handler: handler, id: c.id}
	r.last[c.TID] = c.attempt
	return Reply{}, false
}

// finish answers the latest restart. If the handler gave up on an earlier one,
// it returns false, and the handler has to run again.
func (r *restarts) finish(c *Call, reply Reply) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := c.attempt
	if a.answered {
		return true // by the worker of another restart, which had the same result
	}
	succeeded := reply.kind == replyValue && reply.errno == 0
	restarted, stale := c.id != a.id, a.stale.Swap(false)
	gaveUp := stale && !succeeded
	// A signal has been handled since, and leave to continue holds only for the moment.
	outdated := gaveUp || reply.errno == errRestart || reply.errno == unix.EINTR || reply.kind == replyContinue
	if c.id = a.id; restarted && outdated {
		return false
	}
	// An answer that crosses a signal is lost although the kernel accepts it. A
	// connect can be remembered in any case. A send may be repeated on purpose, so
	// it is remembered only if its answer is known not to have arrived.
	connects := c.Number == unix.SYS_CONNECT
	doomed := succeeded && !connects && errors.Is(c.Interrupted(), errRestart)
	arrived := !doomed && c.send(reply)
	a.answered = !doomed
	switch {
	case succeeded && connects, succeeded && !arrived:
		a.done, a.result = true, reply
	case r.last[c.TID] == a:
		delete(r.last, c.TID)
	}
	return true
}

// follow moves c on to the next restart of its call, and reports whether one has come.
// A handler that began again instead would never finish under a quick timer.
func (r *restarts) follow(c *Call) bool {
	const patience = 100 * time.Millisecond
	for start := time.Now(); c.attempt != nil && time.Since(start) < patience; time.Sleep(patience / 1000) {
		r.mu.Lock()
		latest, current := c.attempt.id, r.last[c.TID] == c.attempt
		r.mu.Unlock()
		if latest != c.id || !current {
			c.id = latest
			return current
		}
	}
	return false
}

// replacing notes that a restart may come with another socket.
func (r *restarts) replacing(c *Call, socket int) {
	if c.attempt != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		c.attempt.replaced = c.attempt.identity
		c.attempt.replaced.socket = inode(socket)
	}
}
