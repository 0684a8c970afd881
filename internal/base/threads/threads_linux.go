// Package threads keeps a shortage of processes from crashing this program. Linux
// counts threads against the user's limit, and Go's runtime aborts with a stack
// trace when it is refused one. It never gives an idle thread back, though, so
// threads that are made early are there for good.
//
// It runs before most packages are initialised, and must not import os.
package threads

import (
	"runtime"
	"syscall"
)

type shortage struct{}

func (shortage) Error() string {
	return "the limit on processes is used up (ulimit -u, or the cgroup's pids.max), so nothing was started"
}

// ReserveIfScarce is Reserve for a program that should start quickly otherwise.
func ReserveIfScarce(running, blocked int) error {
	if !scarce() {
		return nil
	}
	return Reserve(running, blocked)
}

// scarce reports whether the user's limit on processes could be near.
func scarce() bool {
	const rlimitNproc, margin = 6, 256
	var limit syscall.Rlimit
	var host syscall.Sysinfo_t
	if syscall.Getrlimit(rlimitNproc, &limit) != nil || syscall.Sysinfo(&host) != nil {
		return false
	}
	return limit.Cur < uint64(host.Procs)+margin
}

// Reserve lets at most running threads run Go code, and makes the threads for
// that and for as many goroutines as may be blocked in system calls.
func Reserve(running, blocked int) error {
	running = min(running, runtime.GOMAXPROCS(0))
	runtime.GOMAXPROCS(running)
	// The runtime starts one more for itself when a thread is first locked.
	count := running + blocked
	if !haveRoom(count + 1) {
		return shortage{}
	}
	locked, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	// A goroutine that waits while it is locked takes up a whole thread, and the
	// runtime starts another to look for work.
	for range count - 1 {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked <- struct{}{}
			<-release
		}()
		<-locked
	}
	return nil
}

// haveRoom asks the kernel, which alone knows every limit that applies. A child
// that has exited counts until it is reaped.
func haveRoom(tasks int) bool {
	for range tasks {
		pid, errno := forkAndExit()
		if errno != 0 {
			return errno != syscall.EAGAIN
		}
		defer reap(pid)
	}
	return true
}

// forkAndExit makes a child that sends no signal when it ends.
//
//go:nosplit
//go:norace
func forkAndExit() (int, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(syscall.SYS_CLONE, 0, 0, 0, 0, 0, 0)
	if errno == 0 && pid == 0 {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0) // does not return
	}
	return int(pid), errno
}

func reap(pid int) {
	for {
		if _, err := syscall.Wait4(pid, nil, syscall.WALL, nil); err != syscall.EINTR {
			return
		}
	}
}
