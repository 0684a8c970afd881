//go:build linux

package host

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/linux/wire"
)

const (
	self     = "/proc/self/exe"
	initName = "deadbolt-init"
)

// namespaces starts this program as PID 1 of new namespaces.
func namespaces() launch {
	return launch{path: self, args: []string{initName, wire.InitFlag}, sys: syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET,
		UidMappings: identity("/proc/self/uid_map", os.Geteuid()),
		GidMappings: identity("/proc/self/gid_map", os.Getegid()),
		// For anyone but root, only ambient capabilities survive the exec.
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETPCAP, unix.CAP_SYS_PTRACE},
	}}
}

// identity maps the user's own ID to itself. Root may map every ID, which lets
// files show their true owners.
func identity(mapFile string, own int) []syscall.SysProcIDMap {
	var ranges []syscall.SysProcIDMap
	if mayMapAll() {
		text, _ := os.ReadFile(mapFile) // the own ID alone will do
		for line := range strings.Lines(string(text)) {
			var first, outside, size int
			if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
				ranges = append(ranges, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
			}
		}
	}
	if len(ranges) == 0 {
		return []syscall.SysProcIDMap{{ContainerID: own, HostID: own, Size: 1}}
	}
	return ranges
}

func mayMapAll() bool {
	const needed = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	var data [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data[0])
	return err == nil && os.Geteuid() == 0 && data[0].Effective&needed == needed
}
