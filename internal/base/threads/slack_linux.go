package threads

import (
	"runtime"
	"syscall"
)

// While a Go program is busy, the runtime's monitor wakes every 20 µs, and each time
// takes a processor from the work. A thread's timer slack would thin that out, but only
// the parent can set it before the monitor starts.
const (
	usualSlack = 50_000  // in nanoseconds; any other is the user's choice, and stays
	lazySlack  = 450_001 // which nobody else would choose
)

func slack() uintptr {
	nanoseconds, _, _ := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0) // it does not fail
	return nanoseconds
}

func setSlack(nanoseconds uintptr) {
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, nanoseconds, 0) // likewise
}

// WithSlack runs start, which starts this program again, so that the timers there may be late.
func WithSlack(start func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if slack() == usualSlack {
		setSlack(lazySlack)
		defer setSlack(usualSlack)
	}
	start()
}

// DropSlack takes that back for the calling thread, whose children are to keep their time.
func DropSlack() {
	if slack() == lazySlack {
		setSlack(usualSlack)
	}
}
