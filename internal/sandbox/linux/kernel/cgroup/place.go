//go:build linux

// Package cgroup bounds processes with a cgroup v2, where this user may make one.
package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const mountPoint = "/sys/fs/cgroup"

// residents is the cgroup to which the processes of a Place are moved.
const residents = "deadbolt.outside"

// Place is a cgroup in which others can be made.
type Place struct {
	dir string

	// occupied means that it has processes of its own. The kernel then gives its
	// children no controller, so those have to move to a child first.
	occupied bool

	tasks int // the limit on this process's own cgroup, if that is not above the new ones
}

// Find returns the place for this process, if there is one. It changes nothing.
func Find() (_ Place, found bool) {
	var mounted unix.Statfs_t
	if unix.Statfs(mountPoint, &mounted) != nil || mounted.Type != unix.CGROUP2_SUPER_MAGIC {
		return Place{}, false
	}
	text, _ := os.ReadFile("/proc/self/cgroup") // then there is none
	for line := range strings.Lines(string(text)) {
		if own, unified := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "0::"); unified && !strings.Contains(own+"/", "/../") {
			return find(filepath.Join(mountPoint, own), os.Getpid(), os.Geteuid())
		}
	}
	return Place{}, false
}

func find(own string, pid, uid int) (Place, bool) {
	processes, parent := words(own, "cgroup.procs"), filepath.Dir(own)
	switch {
	case !slices.Contains(processes, strconv.Itoa(pid)): // a container may have another part mounted
	case ready(own): // the root, which alone may have both processes and controllers
		return Place{dir: own}, true
	case ready(parent):
		// As in a terminal's scope under systemd's user manager. What starts beside this
		// process's cgroup would escape the limits that somebody has put on that.
		return Place{dir: parent, tasks: number(own, "pids.max")}, !limited(own)
	case uid != 0 && writable(own) && slices.Contains(words(own, "cgroup.controllers"), "memory"):
		// Delegated as a whole. To root that looks no different from a container's own,
		// and a process in another PID namespace, which is listed as 0, cannot be moved.
		return Place{dir: own, occupied: true}, !slices.Contains(processes, "0")
	}
	return Place{}, false
}

// ready reports whether a process can be moved to a new child of dir, and its memory bounded there.
func ready(dir string) bool {
	return writable(dir) && slices.Contains(words(dir, "cgroup.subtree_control"), "memory")
}

func writable(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(dir+"/cgroup.procs", unix.W_OK) == nil &&
		unix.Access(dir+"/cgroup.subtree_control", unix.W_OK) == nil
}

func limited(dir string) bool {
	return slices.ContainsFunc([]string{"memory.max", "memory.high", "cpu.max", "io.max", "cpuset.cpus"}, func(name string) bool {
		value := words(dir, name)
		return len(value) > 0 && value[0] != "max"
	})
}

// vacate moves the place's processes to a child, for good, and turns its controllers on.
func (p Place) vacate() (err error) {
	child := filepath.Join(p.dir, residents)
	if err := os.Mkdir(child, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	const rounds = 8 // one of them may fork meanwhile
	for range rounds {
		for _, pid := range words(p.dir, "cgroup.procs") {
			_ = write(child, "cgroup.procs", pid) // it may have ended; if not, the next step fails
		}
		if err = write(p.dir, "cgroup.subtree_control", "+memory"); !errors.Is(err, unix.EBUSY) {
			break
		}
	}
	if err == nil && slices.Contains(words(p.dir, "cgroup.controllers"), "pids") {
		err = write(p.dir, "cgroup.subtree_control", "+pids")
	}
	return err
}

// words returns those of a control file, or none if it cannot be read.
func words(dir, name string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.Fields(string(text))
}

// number returns zero for "max".
func number(dir, name string) int {
	n, _ := strconv.Atoi(strings.Join(words(dir, name), ""))
	return n
}

func write(dir, name, text string) error {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}
