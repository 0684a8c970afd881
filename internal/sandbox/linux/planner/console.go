//go:build linux

package planner

import (
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Console returns the path of the command's terminal. The sandbox has its own
// /dev/pts, so without another name for it ttyname(3) would fail.
func Console(files []*os.File) string {
	for _, f := range files[:min(3, len(files))] {
		var path string
		if conn, err := f.SyscallConn(); err == nil {
			_ = conn.Control(func(fd uintptr) { // a closed file is no terminal
				if _, err := unix.IoctlGetTermios(int(fd), unix.TCGETS); err == nil {
					path, _ = os.Readlink("/proc/self/fd/" + strconv.Itoa(int(fd)))
				}
			})
		}
		if !policy.Within(path, "/dev") || filepath.Base(path) == "ptmx" {
			continue
		}
		open, _ := f.Stat() // without both they are not the same
		named, _ := os.Stat(path)
		if os.SameFile(open, named) {
			return path
		}
	}
	return ""
}
