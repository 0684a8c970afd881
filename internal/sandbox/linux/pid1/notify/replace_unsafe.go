//go:build linux

package notify

import (
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Replace makes the caller's descriptor theirs a copy of ours, as dup2(2) would,
// and keeps its close-on-exec flag.
func (c *Call) Replace(theirs, ours int) error {
	info, err := os.ReadFile("/proc/" + strconv.Itoa(c.TID) + "/fdinfo/" + strconv.Itoa(theirs))
	if err != nil {
		return err
	}
	_, octal, _ := strings.Cut(string(info), "flags:\t")
	octal, _, _ = strings.Cut(octal, "\n")
	flags, err := strconv.ParseUint(octal, 8, 32)
	if err != nil {
		return err
	}
	add := struct { // struct seccomp_notif_addfd
		id                              uint64
		how, source, target, closeFlags uint32
	}{c.id, unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(ours), uint32(theirs), uint32(flags) & unix.O_CLOEXEC}
	c.server.restarts.replacing(c, ours)
	for {
		_, err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
		if !callerLeft(err) || !c.server.restarts.follow(c) {
			return err
		}
		add.id = c.id
	}
}
