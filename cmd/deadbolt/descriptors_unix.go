//go:build unix

package main

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// namedDescriptors returns the inherited descriptors that the arguments name,
// as the shell's <(…) does with /dev/fd/63. All others stay outside.
func namedDescriptors(args []string) []*os.File {
	const first, limit = 3, 1024
	var files []*os.File
	for _, arg := range args {
		for _, dir := range [...]string{"/dev/fd/", "/proc/self/fd/"} {
			before, number, _ := strings.Cut(arg, dir)
			fd, err := strconv.Atoi(number)
			startsPath := before == "" || strings.ContainsAny(before[len(before)-1:], "=@")
			if err != nil || fd < first || fd >= limit || !startsPath {
				continue
			}
			// Those that this process opened itself are all close-on-exec.
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
				continue
			}
			unix.CloseOnExec(fd)
			files = append(files, make([]*os.File, max(0, fd-first+1-len(files)))...)
			files[fd-first] = os.NewFile(uintptr(fd), arg)
		}
	}
	return files
}
