//go:build linux

package notify

import (
	"time"

	"golang.org/x/sys/unix"
)

// shortSlice is the shortest time slice that the scheduler grants.
const shortSlice = uint64(100 * time.Microsecond)

// shortenSlice has the calling thread run sooner after it wakes, with no larger
// share of the processor. Until a worker has received a call, a signal fails it with
// EINTR, and on a busy host that wait is long. Commands start from a thread that is
// never a worker, so they do not inherit this. Before Linux 6.12 no slice is reported.
func shortenSlice() {
	if attr, err := unix.SchedGetAttr(0, 0); err == nil && attr.Policy == unix.SCHED_NORMAL && attr.Runtime > shortSlice {
		attr.Runtime = shortSlice
		_ = unix.SchedSetAttr(0, attr, 0) // calls then only wait as long as before
	}
}
