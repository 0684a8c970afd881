//go:build linux

package notify

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

// Limit returns the caller's soft limit on a resource. One that cannot be read
// counts as no limit.
func (c *Call) Limit(resource int) uint64 {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Prlimit(c.TID, resource, nil, &limit)
	return limit.Cur
}

// TableFull reports whether the caller has no free descriptor just now.
func (c *Call) TableFull() bool {
	limit := c.Limit(unix.RLIMIT_NOFILE)
	if limit == unix.RLIM_INFINITY {
		return false
	}
	free, err := c.with(handleProc, func(proc int) (int, error) {
		var st unix.Stat_t
		// Descriptors are given out from the bottom, so the first look mostly settles it.
		for fd := int(limit) - 1; fd >= 0; fd-- {
			err := unix.Fstatat(proc, "fd/"+strconv.Itoa(fd), &st, unix.AT_SYMLINK_NOFOLLOW)
			if errors.Is(err, unix.ENOENT) {
				// So it is for every number if the handle is of a thread that has ended.
				return fd, unix.Fstatat(proc, "fd", &st, 0)
			} else if err != nil {
				return -1, err
			}
		}
		return -1, nil
	})
	return err == nil && free < 0
}
