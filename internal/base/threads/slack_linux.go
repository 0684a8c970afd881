package threads

import (
	"runtime"
	"syscall"
)

// While a Go program is busy, the runtime's monitor wakes every 20 µs, and each time
// takes a processor from the work. A thread's timer slack would thin that out, but only
// the parent can set it before the monitor starts.
const extraSlack = 400_000 // in nanoseconds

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
	if own := slack(); own < extraSlack {
		setSlack(own + extraSlack)
		defer setSlack(own)
	}
	start()
}

// DropSlack takes that back for the calling thread, whose children are to keep their time.
func DropSlack() {
	if own := slack(); own > extraSlack {
		setSlack(own - extraSlack)
	}
}
