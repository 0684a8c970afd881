//go:build linux

package pid1

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// capabilities is a set of CAP_* bits. Those that init uses are all below 32.
type capabilities uint32

func capabilityData(keep capabilities) (*unix.CapUserHeader, *[2]unix.CapUserData) {
	set := uint32(keep)
	return &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3},
		&[2]unix.CapUserData{{Effective: set, Permitted: set, Inheritable: set}}
}

// held returns those of the capabilities that the calling thread has.
func held(wanted capabilities) (capabilities, error) {
	header, data := capabilityData(0)
	err := unix.Capget(header, &data[0])
	return wanted & capabilities(data[0].Permitted), os.NewSyscallError("capget", err)
}

// dropPrivileges leaves the calling thread with keep, and no way to gain more.
func dropPrivileges(keep capabilities) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl(PR_SET_NO_NEW_PRIVS)", err)
	}
	// At exec, root gets back whatever the bounding set still has.
	for c := uintptr(0); ; c++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0)
		if errors.Is(err, unix.EPERM) {
			var present int
			present, err = unix.PrctlRetInt(unix.PR_CAPBSET_READ, c, 0, 0, 0)
			if err == nil && present == 1 && os.Geteuid() == 0 {
				err = unix.EPERM
			}
		}
		if errors.Is(err, unix.EINVAL) {
			break // past the last one
		}
		if err != nil {
			return os.NewSyscallError("prctl(PR_CAPBSET_DROP)", err)
		}
	}
	header, data := capabilityData(keep)
	return os.NewSyscallError("capset", unix.Capset(header, &data[0]))
}
