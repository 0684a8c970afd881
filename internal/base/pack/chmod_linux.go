package pack

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// Chmod changes the mode of what has the name, and follows no link. Before Linux
// 6.6, fchmodat has no flag for that.
func (n Name) Chmod(mode uint32) error {
	fd, err := unix.Openat(n.Dir, n.Base, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode)
}
