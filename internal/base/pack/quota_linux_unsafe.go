//go:build linux

package pack

import (
	"cmp"
	"unsafe"

	"golang.org/x/sys/unix"
)

// userQuota returns this user's limit on the disk of fd, which statfs does not show,
// and how much of it is in use. The limit is zero if there is none.
func userQuota(fd int) (limit, used int64) {
	const getUserQuota, unit = 0x800007 << 8, 1024 // QCMD(Q_GETQUOTA, USRQUOTA), QIF_DQBLKSIZE

	var q struct { // struct if_dqblk
		hard, soft, used int64
		_                [6]uint64
	}
	// After a failure, as on a disk without quotas, q is still zero.
	_, _, _ = unix.Syscall6(unix.SYS_QUOTACTL_FD, uintptr(fd), getUserQuota, uintptr(unix.Geteuid()), uintptr(unsafe.Pointer(&q)), 0, 0)
	return cmp.Or(q.soft, q.hard) * unit, q.used
}
