//go:build linux

package guard

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

const interruptCheck = 10 * time.Millisecond

// openLater opens a FIFO, or a file under a lease, away from the workers.
func (r *request) openLater(e entry, how openHow) error {
	file, err := openEntry(e, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	r.save(e)
	flags := how.untruncated().flags&^(unix.O_CREAT|unix.O_NOFOLLOW) | unix.O_CLOEXEC | unix.O_NOCTTY
	r.reply = notify.Later(func(call *notify.Call) notify.Reply {
		defer unix.Close(file)
		fd, err := reopenUntil(file, flags, call.Interrupted)
		if err != nil {
			return notify.Fail(err)
		}
		return oldFile(fd, how)
	})
	return nil
}

// reopenUntil opens file again and waits as the caller would, until stop gives a
// reason not to. Polling would not do: a writer that waits counts as a writer.
//
// Go restarts a system call that a signal interrupts, but the kernel then reads
// the path again. So the open is ended by emptying the path and sending a signal.
func reopenUntil(file, flags int, stop func() error) (int, error) {
	if err := stop(); err != nil {
		return -1, err
	}
	var path [8]uint32
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&path)), unsafe.Sizeof(path)), ownFD(file))
	type result struct {
		fd    uintptr
		errno unix.Errno
	}
	thread, done := make(chan int, 1), make(chan result, 1)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		thread <- unix.Gettid()
		fd, _, errno := unix.Syscall(unix.SYS_OPENAT, 0, uintptr(unsafe.Pointer(&path)), uintptr(flags))
		done <- result{fd, errno}
	}()
	tid := <-thread
	ticker := time.NewTicker(interruptCheck)
	defer ticker.Stop()
	for reason := error(nil); ; {
		select {
		case r := <-done:
			if r.errno == 0 {
				return int(r.fd), nil
			}
			if reason == nil {
				reason = r.errno
			}
			return -1, reason
		case <-ticker.C:
			if reason == nil {
				reason = stop()
			}
			if reason != nil {
				atomic.StoreUint32(&path[0], 0)
				_ = unix.Tgkill(unix.Getpid(), tid, unix.SIGURG)
			}
		}
	}
}
