//go:build linux

package guard

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// A call that fails must have no effect. The guard makes calls under its own
// limits, and learns that the caller has no free descriptor only when it hands the
// file over. Looking beforehand would not do, since other threads open files too.

// untruncated leaves the truncation to oldFile.
func (h openHow) untruncated() openHow {
	if h.writes() {
		h.flags &^= unix.O_TRUNC
	}
	return h
}

// oldFile hands over a file that existed, and truncates it only if that succeeds.
func oldFile(fd int, how openHow) notify.Reply {
	reply := notify.File(fd, how.has(unix.O_CLOEXEC))
	if how == how.untruncated() {
		return reply
	}
	return reply.Then(func(failure error) error {
		if failure != nil {
			return failure
		}
		err := posix.Restarting(func() error { return unix.Ftruncate(fd, 0) })
		if errors.Is(err, unix.EINVAL) {
			return nil // O_TRUNC means nothing to a FIFO or a device
		}
		return err
	})
}

// newFile hands over a file that was just made, and removes it if that fails.
func (r *request) newFile(fd int, e entry, how openHow) notify.Reply {
	return notify.File(fd, how.has(unix.O_CLOEXEC)).Then(func(failure error) error {
		if failure != nil {
			r.alone = true
			_ = r.attempt(&r.tree, func(r *request) error { return r.takeBack(fd, e.path) })
		}
		return failure
	})
}

// takeBack removes a new file, unless another thread has found a use for it.
func (r *request) takeBack(fd int, path string) error {
	e, _, err := r.entryOf(fd)
	if err != nil || e.path != path || e.name == "" {
		return err
	}
	// Only a file that is open nowhere else can be leased. Some disks have no leases.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_WRLCK); errors.Is(err, unix.EAGAIN) {
		return err
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Size > 0 {
		return err
	}
	return r.record((*pack.Recorder).Remove, e, func() error { return unix.Unlinkat(e.dir, e.name, 0) })
}

// checkFileSize does to a caller that would grow a file past its RLIMIT_FSIZE
// what the kernel does.
func (r *request) checkFileSize(file int, length int64) error {
	var st unix.Stat_t
	if uint64(length) <= r.call.Limit(unix.RLIMIT_FSIZE) || unix.Fstat(file, &st) == nil && length <= st.Size {
		return nil
	}
	// The kernel asks first whether the file may be written at all.
	if _, err := r.hold(unix.Open(ownFD(file), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)); err != nil {
		return err
	}
	if pid, err := r.call.PID(); err == nil && r.call.Valid() {
		_ = unix.Tgkill(pid, r.call.TID, unix.SIGXFSZ) // it may have ended
	}
	return unix.EFBIG
}
