//go:build linux

package planner

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// devices returns the basic devices and the listed ones that this host has.
// A listed folder, such as /dev/dri, stands for the devices in it.
func devices(listed []policy.Entry) ([]string, error) {
	paths := slices.Clone(plan.BasicDevices[:])
	for _, entry := range listed {
		matches, err := filepath.Glob(entry.Value)
		if err != nil {
			return nil, fmt.Errorf("%s: device %q: %w", entry.Source, entry.Value, err)
		}
		for _, match := range matches {
			inside, _ := filepath.Glob(match + "/*") // nothing, unless it is a folder
			for _, path := range append(inside, match) {
				if info, err := os.Lstat(path); err == nil && info.Mode()&os.ModeDevice != 0 && !ownDevice(path) {
					paths = append(paths, path)
				}
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// ownDevice reports whether the sandbox has its own device of that name.
func ownDevice(path string) bool {
	return !isKernelTree(path) || policy.Within(path, "/dev/pts") || path == "/dev/ptmx" || path == "/dev/console"
}

// console returns the path of the command's terminal. The sandbox has its own
// /dev/pts, so without another name for it ttyname(3) would fail.
func console(files []*os.File) string {
	for _, f := range files[:min(3, len(files))] {
		var path string
		if conn, err := f.SyscallConn(); err == nil {
			_ = conn.Control(func(fd uintptr) { // a closed file is no terminal
				if _, err := unix.IoctlGetTermios(int(fd), unix.TCGETS); err == nil {
					path, _ = os.Readlink("/proc/self/fd/" + strconv.Itoa(int(fd)))
				}
			})
		}
		if policy.Within(path, "/dev") && filepath.Base(path) != "ptmx" && sameFile(f, path) {
			return path
		}
	}
	return ""
}

func sameFile(f *os.File, path string) bool {
	open, err := f.Stat()
	named, err2 := os.Stat(path)
	return err == nil && err2 == nil && os.SameFile(open, named)
}
