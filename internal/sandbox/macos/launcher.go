//go:build darwin || linux

package macos

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The launcher is the first program inside. Were sandbox-exec to run the
// command itself, its failures would look like the command's exit status, macOS
// would strip DYLD_* from the environment on the way, and the command could
// start after the watcher had made its last round.
//
// It says that it is ready with one byte on the control socket, reads a
// request, and then either becomes the command or answers with a failure.

// request is the command to become.
type request struct {
	Args, Env []string
	Dir       string
	Open      []bool // for each of the command's descriptors, whether it is open
	Stderr    int    // where its standard error waits; 2 belongs to sandbox-exec until then
}

// failure is why the command did not start.
type failure struct {
	Setup string        // what went wrong before exec, or else
	Errno syscall.Errno // exec's own error
}

func runLauncher(controlArg string) int {
	fd, err := strconv.Atoi(controlArg)
	if err != nil {
		return 1
	}
	control := os.NewFile(uintptr(fd), "control")
	var r request
	if _, err := control.Write([]byte{0}); err != nil || gob.NewDecoder(control).Decode(&r) != nil {
		return 1
	}
	var failed failure
	if err := r.prepare(); err != nil {
		failed.Setup = err.Error()
	} else {
		failed.Errno = r.search(func(file string, args []string) error { return syscall.Exec(file, args, r.Env) })
	}
	_ = gob.NewEncoder(control).Encode(failed) // with the supervisor gone there is nobody to tell
	return 1
}

func (r request) prepare() error {
	if err := os.Chdir(r.Dir); err != nil {
		return err
	}
	if r.isOpen(2) {
		if err := unix.Dup2(r.Stderr, 2); err != nil {
			return os.NewSyscallError("dup2", err)
		}
	}
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return err
	}
	for _, name := range names {
		fd, err := strconv.Atoi(name)
		if err != nil || r.isOpen(fd) {
			continue
		}
		// Closing it now could take a descriptor from the Go runtime.
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFD, unix.FD_CLOEXEC); err != nil && !errors.Is(err, unix.EBADF) {
			return fmt.Errorf("close descriptor %d: %w", fd, err)
		}
	}
	return nil
}

func (r request) isOpen(fd int) bool { return fd < len(r.Open) && r.Open[fd] }

// starter runs a program.
type starter func(file string, args []string) error

// search does as execvp does, but on the command's own PATH. Zero means success.
func (r request) search(start starter) syscall.Errno {
	if name := r.Args[0]; name == "" || strings.Contains(name, "/") {
		return r.try(start, name)
	}
	search := "/usr/bin:/bin"
	for _, variable := range r.Env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	result := unix.ENOENT
	for dir := range strings.SplitSeq(search, ":") {
		file := filepath.Join(dir, r.Args[0])
		// A hidden folder on PATH refuses every name, the absent ones too.
		if info, err := os.Stat(file); err != nil || info.IsDir() {
			continue
		}
		if result = r.try(start, file); result != unix.EACCES && result != unix.EPERM {
			break
		}
	}
	return result
}

func (r request) try(start starter, file string) syscall.Errno {
	err := start(file, r.Args)
	if errors.Is(err, unix.ENOEXEC) {
		err = start("/bin/sh", slices.Concat([]string{"sh", "--", file}, r.Args[1:]))
	}
	errno, known := errors.AsType[syscall.Errno](err)
	if err != nil && !known {
		return unix.EINVAL
	}
	return errno
}
