//go:build linux

package notify

import (
	"bytes"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// The kernel installs a file in the caller's own context, and wakes it for that
// without regard to takeTurns. It then runs on an idle processor, and comes back for
// the answer. That costs more than the open. So while one thread makes file after
// file, the worker stays on one processor, and the caller is kept there for the
// moment in which it takes its file.

const (
	briskCalls = 6  // in one backlogCheck
	soleCalls  = 16 // in a row from one thread
)

// anchor is the processor to which the only worker is bound, if any.
type anchor struct {
	wanted atomic.Bool // there is one worker, and calls come briskly

	mu     sync.Mutex
	worker int // its thread; zero if it is not bound
	cpu    int
	before unix.CPUSet
}

// affinity is a worker's part in that.
type affinity struct {
	caller, calls int  // the latest thread, and how many calls it has made in a row
	locked        bool // the goroutine to its thread, without which the binding would pass to others
}

func only(cpu int) *unix.CPUSet {
	set := new(unix.CPUSet)
	set.Set(cpu)
	return set
}

// want is called by the watcher. A worker that waits long must not be bound, since
// the next call may come from another processor while its own is busy.
func (a *anchor) want(on bool) {
	on = on && mayHaveIdleCPU()
	if a.wanted.Store(on); !on {
		a.lift(0)
	}
}

// mayHaveIdleCPU is false on a busy host, where the caller is woken in place anyway.
// The threads that can run include the watcher, and at times both caller and worker.
func mayHaveIdleCPU() bool {
	fd, err := unix.Open("/proc/loadavg", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var text [128]byte
	_, _ = unix.Read(fd, text[:]) // it then has no count
	before, _, _ := bytes.Cut(text[:], []byte("/"))
	runnable, err := strconv.Atoi(string(before[bytes.LastIndexByte(before, ' ')+1:]))
	return err == nil && runnable <= runtime.NumCPU()+1
}

// drop binds the calling thread to the processor that it is on.
func (a *anchor) drop() (cpu int, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.worker != 0 || !a.wanted.Load() {
		return a.cpu, a.worker != 0
	}
	a.cpu = currentCPU()
	if unix.SchedGetaffinity(0, &a.before) != nil || a.before.Count() == 1 || unix.SchedSetaffinity(0, only(a.cpu)) != nil {
		return 0, false
	}
	a.worker = unix.Gettid()
	return a.cpu, true
}

// lift frees the bound thread, unless another is named.
func (a *anchor) lift(thread int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.worker != 0 && (thread == 0 || thread == a.worker) {
		restoreAffinity(a.worker, &a.before)
		a.worker = 0
	}
}

func restoreAffinity(tid int, set *unix.CPUSet) {
	if unix.SchedSetaffinity(tid, set) != nil {
		// The thread has gone, or its cpuset has just lost all of these.
		set.Fill()
		_ = unix.SchedSetaffinity(tid, set)
	}
}

// arrived counts a call that a worker has received.
func (c *Call) arrived() {
	if c.singleThreaded = false; c.TID != c.affinity.caller {
		c.unbind()
		c.affinity.caller, c.affinity.calls = c.TID, 0
	}
	c.affinity.calls++
}

func (c *Call) unbind() {
	if c.affinity.locked {
		c.server.anchor.lift(unix.Gettid())
		runtime.UnlockOSThread()
		c.affinity.locked = false
	}
}

// addFDNearby is addFD. The caller cannot notice its affinity change, since it is
// stopped throughout and has no other thread.
func (c *Call) addFDNearby(fd int, cloexec bool) (int, error) {
	if !c.singleThreaded || c.affinity.calls < soleCalls || !c.server.anchor.wanted.Load() {
		return c.addFD(fd, cloexec)
	}
	if !c.affinity.locked {
		runtime.LockOSThread()
		c.affinity.locked = true
	}
	var theirs unix.CPUSet
	cpu, bound := c.server.anchor.drop()
	if bound && unix.SchedGetaffinity(c.TID, &theirs) == nil && theirs.IsSet(cpu) && unix.SchedSetaffinity(c.TID, only(cpu)) == nil {
		defer restoreAffinity(c.TID, &theirs)
	}
	return c.addFD(fd, cloexec)
}
