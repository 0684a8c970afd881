//go:build linux

package spawn

import (
	"strconv"
	"syscall"
)

// From <linux/capability.h>.
const (
	capDACOverride, capDACReadSearch = 1, 2
	capSetGID, capSetUID, capSetPCap = 6, 7, 8
	capNetBindService, capNetAdmin   = 10, 12
	capSysPtrace, capSysAdmin        = 19, 21
)

// Namespaces starts this program as PID 1 of new namespaces.
func Namespaces() (*Child, error) {
	if child := takeAhead(); child != nil {
		return child, nil
	}
	return startNamespaces()
}

func startNamespaces() (*Child, error) {
	l := Init()
	l.Sys = syscall.SysProcAttr{
		// Given ID maps, package syscall would fork, and every page that this
		// process writes afterwards would be copied. So they are written below.
		Cloneflags: syscall.CLONE_VM | syscall.CLONE_VFORK |
			syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC | syscall.CLONE_NEWNET,
		// Only ambient capabilities survive the exec. An overlay works with its mounter's.
		AmbientCaps: []uintptr{capSysAdmin, capNetAdmin, capNetBindService, capSetPCap, capSysPtrace, capDACReadSearch, capDACOverride},
		Pdeathsig:   syscall.SIGKILL,
	}
	child, err := l.Start()
	if err != nil {
		return nil, err
	}
	dir := "/proc/" + strconv.Itoa(child.PID)
	for _, file := range [...][2]string{
		{"/uid_map", identity("/proc/self/uid_map", syscall.Geteuid())},
		{"/setgroups", "deny"},
		{"/gid_map", identity("/proc/self/gid_map", syscall.Getegid())},
	} {
		if err := write(dir+file[0], file[1]); err != nil {
			// The files of a process that has lost its memory belong to root, so
			// init's death would look like a refusal.
			if size := numbers(ReadSmall(dir + "/statm")); len(size) == 0 || size[0] == 0 {
				err = syscall.ESRCH
			}
			child.discard()
			return nil, err
		}
	}
	return child, nil
}

func write(path, text string) error {
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	_, err = syscall.Write(fd, []byte(text))
	return err
}

// identity maps the user's own ID to itself. Root may map every ID, which lets
// files show their true owners.
func identity(mapFile string, own int) (ranges string) {
	const needed = 1<<capSetUID | 1<<capSetGID
	line := func(first, count int) string {
		return strconv.Itoa(first) + " " + strconv.Itoa(first) + " " + strconv.Itoa(count) + "\n"
	}
	if syscall.Geteuid() == 0 && effectiveCapabilities()&needed == needed {
		// Each line has the first ID here, the first outside, and a count.
		for n := numbers(ReadSmall(mapFile)); len(n) >= 3; n = n[3:] {
			ranges += line(n[0], n[2])
		}
	}
	if ranges == "" {
		return line(own, 1)
	}
	return ranges
}

// numbers returns the complete decimal numbers in text.
func numbers(text []byte) (all []int) {
	n := -1
	for _, c := range text {
		if '0' <= c && c <= '9' {
			n = max(n, 0)*10 + int(c-'0')
		} else if n >= 0 {
			all, n = append(all, n), -1
		}
	}
	return all
}
