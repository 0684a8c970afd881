package main

import (
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() { probes["set-quota"] = setQuota }

// setQuota KIB INODES lets this user have that much more on the working directory's disk.
func setQuota(args []string) error {
	const get, set, limits = 0x800007 << 8, 0x800008 << 8, 1 | 4 // Q_GETQUOTA, Q_SETQUOTA, QIF_LIMITS
	var space, inodes uint64
	if _, err := fmt.Sscan(strings.Join(args, " "), &space, &inodes); err != nil {
		return err
	}
	dir, err := os.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	var q struct { // struct if_dqblk
		spaceLimit, _, space, inodeLimit, _, inodes, _, _ uint64
		valid                                             uint32
	}
	for _, command := range []uintptr{get, set} {
		if _, _, errno := unix.Syscall6(unix.SYS_QUOTACTL_FD, dir.Fd(), command, uintptr(os.Geteuid()), uintptr(unsafe.Pointer(&q)), 0, 0); errno != 0 {
			return errno
		}
		q.spaceLimit, q.inodeLimit, q.valid = q.space/1024+space, q.inodes+inodes, limits
	}
	return nil
}
