//go:build linux

// Package notify serves the system calls that a seccomp filter stops. A handler
// reads the caller's arguments, and either makes the call in its place or lets
// it continue. The caller can change its memory and descriptors at any time, so
// a check followed by Continue is a courtesy and never a defence.
package notify

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
)

// The kernel wakes every thread that waits on the listener for each call, so an
// idle worker slows the others down. The pool therefore has one worker, grows
// while calls queue behind busy ones, and shrinks when calls stop overlapping.
const (
	backlogCheck = 2 * time.Millisecond
	stallCheck   = 100 * time.Millisecond // in its place, while a call is slow and none follows
	quietChecks  = 16                     // checks without a call, after which checking stops
	calmCalls    = 256                    // calls in a row without overlap, after which a worker retires
	yieldCalls   = 64
	maxWorkers   = 64 // reached only when workers are stuck, as on a slow network disk
)

// Handler answers one call. It must not wait for another process: see Later.
// The Call is valid until the handler returns.
type Handler func(*Call) Reply

// Server dispatches stopped calls by their number. A call without a handler
// fails with ENOSYS. The zero value is ready to use.
type Server struct {
	handlers map[uintptr]Handler
	listener int
	fail     func(error)
	restarts *restarts // nil where a signal cannot interrupt a received call

	workers, busy, calm, later atomic.Int32
	received                   atomic.Uint64
	watching, turns            atomic.Bool
	hasTurns                   bool // the kernel knows of them
	anchor                     anchor
}

// Handle sets the handler for a system call. It must be called before Start.
func (s *Server) Handle(call uintptr, h Handler) {
	if s.handlers == nil {
		s.handlers = map[uintptr]Handler{}
	}
	s.handlers[call] = h
}

// Start serves the listener until no process uses its filter, and returns at
// once. If the listener breaks, fail is called and must end the sandbox, whose
// calls would otherwise wait for ever.
func (s *Server) Start(listener int, fail func(error)) {
	s.listener, s.fail = listener, fail
	if !seccomp.HasKillableWait() {
		s.restarts = new(restarts)
	}
	s.hasTurns = s.takeTurns(true)
	s.addWorker()
}

// takeTurns has caller and worker wake each other on one processor, which is the
// fastest way for one writer, but would draw several onto that processor too.
// Before Linux 6.6 the flag is unknown, and calls are only slower.
func (s *Server) takeTurns(on bool) (known bool) {
	if s.turns.Swap(on) == on {
		return s.hasTurns
	}
	flags := 0
	if on {
		flags = unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP
	}
	return unix.IoctlSetInt(s.listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags) == nil
}

func (s *Server) addWorker() {
	s.workers.Add(1)
	go s.work()
}

func (s *Server) work() {
	call := &Call{server: s, threads: new(threadCache)}
	defer call.threads.close()
	defer call.unbind()
	shortenSlice()
	for {
		switch err := call.receive(); {
		case err == nil:
			s.serve(call)
			if s.retire() {
				return
			}
		case errors.Is(err, unix.EINTR):
		case !errors.Is(err, unix.ENOENT):
			s.fail(os.NewSyscallError("receive a stopped call", err))
			return
		case s.poll(0)&unix.POLLHUP != 0:
			return
		}
	}
}

func (s *Server) serve(call *Call) {
	if s.received.Add(1)%yieldCalls == 0 {
		defer shortenSlice() // the worker may go on in another thread
		// The runtime's monitor polls feverishly while one goroutine seems to hog.
		defer runtime.Gosched()
		defer call.unbind()
	}
	call.arrived()
	if s.busy.Add(1) > 1 {
		s.calm.Store(0)
	}
	if !s.watching.Load() && s.watching.CompareAndSwap(false, true) {
		go s.watch()
	}
	reply := Fail(unix.ENOSYS)
	if handler := s.handlers[call.Number]; handler != nil {
		reply = s.restarts.serve(call, handler)
	}
	// Handing over a file waits until the caller gets a processor, which under load
	// takes far longer than the call did. Others must not queue behind that.
	reply = call.handOver(reply)
	// Once it has its answer the caller may run first and queue its next call,
	// which is no sign of parallel work.
	s.busy.Add(-1)
	call.answer(reply)
}

func (s *Server) retire() bool {
	n := s.workers.Load()
	if n == 1 || s.calm.Add(1) < calmCalls {
		return false
	}
	s.calm.Store(0)
	return s.workers.CompareAndSwap(n, n-1)
}

// watch adds workers while calls wait, and ends when calls have ceased.
func (s *Server) watch() {
	var last uint64
	for quiet := 0; ; quiet++ {
		time.Sleep(backlogCheck)
		received, workers, busy := s.received.Load(), s.workers.Load(), s.busy.Load()
		limit := int32(maxWorkers)
		if received != last {
			limit = int32(usefulWorkers())
		}
		if busy >= workers && workers < limit && s.poll(0)&unix.POLLIN != 0 {
			s.calm.Store(0)
			leaveIdleProcessor(int(workers) + 1)
			s.addWorker()
		}
		alone := s.workers.Load() == 1
		s.anchor.want(s.takeTurns(alone) && alone && received-last >= briskCalls)
		// The call may wait for another sandbox, and many that poll would starve that one.
		if stalled := received == last && busy > 0; stalled {
			s.poll(stallCheck)
		}
		if received != last || busy > 0 {
			last, quiet = received, 0
		}
		if quiet == quietChecks {
			s.watching.Store(false)
			// A call that arrived just now saw the flag still set.
			if s.received.Load() == last || !s.watching.CompareAndSwap(false, true) {
				return
			}
		}
	}
}

// usefulWorkers is more than the processors, since a worker waits for each caller
// to take its file.
func usefulWorkers() int { return min(runtime.NumCPU()+2, maxWorkers) }

// leaveIdleProcessor keeps one of the runtime's processors free of workers. With
// none idle, its monitor wakes every 20 µs to take one from a worker that is in a
// system call, and starts a thread that finds nothing to do.
func leaveIdleProcessor(workers int) {
	if runtime.GOMAXPROCS(0) <= workers && workers <= usefulWorkers() {
		runtime.GOMAXPROCS(usefulWorkers() + 1)
	}
}

func (s *Server) poll(wait time.Duration) int16 {
	fds := []unix.PollFd{{Fd: int32(s.listener), Events: unix.POLLIN}}
	if _, err := unix.Poll(fds, int(wait.Milliseconds())); err != nil {
		return 0
	}
	return fds[0].Revents
}
