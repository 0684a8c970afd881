package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

func init() {
	probes["file-ops"] = func(args []string) error { return fileOps(args, (*actor).step) }
	probes["file-ops-limited"] = func(args []string) error { return fileOps(args, (*actor).limitedStep) }
}

// fileOps SEED THREADS STEPS makes random calls in the working directory, each
// thread in a folder of its own, and prints every result and the final tree.
func fileOps(args []string, step func(*actor) error) error {
	var seed uint64
	var threads, steps int
	if _, err := fmt.Sscan(strings.Join(args, " "), &seed, &threads, &steps); err != nil {
		return err
	}
	top, err := os.Getwd()
	if err != nil {
		return err
	}
	actors, errs := make([]*actor, threads), make([]error, threads)
	var group sync.WaitGroup
	for i := range actors {
		// A path has one ".." at most, so "outer" is as far as any call reaches.
		actors[i] = &actor{Rand: rand.New(rand.NewPCG(seed, uint64(i))), home: fmt.Sprintf("%s/%d/outer/inner", top, i)}
		group.Go(func() { errs[i] = actors[i].run(steps, step) })
	}
	group.Wait()
	for _, a := range actors {
		fmt.Print(strings.ReplaceAll(a.log.String(), top, ""))
	}
	return errors.Join(errs...)
}

type actor struct {
	*rand.Rand
	home   string
	log    strings.Builder
	folder int // an open folder
	file   int // the file that was opened last
}

func (a *actor) run(steps int, step func(*actor) error) error {
	// The thread gets its own umask and working directory, and root loses its
	// capabilities, as it does in the sandbox.
	runtime.LockOSThread()
	err := errors.Join(os.MkdirAll(a.home, 0o755), unix.Unshare(unix.CLONE_FS), unix.Chdir(a.home),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]))
	if err != nil {
		return err
	}
	if a.folder, err = openFolder("."); err != nil {
		return err
	}
	if a.file, err = unix.Open("first", unix.O_CREAT|unix.O_RDWR, 0o644); err != nil {
		return err
	}
	for range steps {
		_ = errors.Join(unix.Chmod(filepath.Dir(a.home), 0o755), unix.Chmod(a.home, 0o755))
		fmt.Fprintln(&a.log, "=", step(a))
	}
	return a.describe(filepath.Dir(a.home))
}

func pick[T any](a *actor, choices ...T) T { return choices[a.IntN(len(choices))] }

// note logs an argument.
func note[T any](a *actor, value T) T {
	fmt.Fprint(&a.log, value, " ")
	return value
}

func (a *actor) plainPath() string {
	name := func() string { return pick(a, "a", "b", "c", "d", "e") }
	path := pick(a, "", "", "", "", "", "", "./", a.home+"/", "/proc/thread-self/cwd/") + name()
	for a.IntN(4) == 0 {
		path += pick(a, "/", "/", "//", "/./") + name()
	}
	if a.IntN(10) == 0 {
		path += pick(a, "/", "/", "/.", "/"+strings.Repeat("x", 256))
	}
	return path
}

func (a *actor) path() string {
	switch a.IntN(30) {
	case 0:
		return note(a, pick(a, "", ".", "a/..", "b/../c", "../a", "../inner/b"))
	case 1:
		note(a, "the last file")
		return pick(a, "/proc/self/fd/", "/dev/fd/") + strconv.Itoa(a.file)
	case 2:
		return "/dev/fd/" + strconv.Itoa(a.folder) + "/" + note(a, pick(a, "a", "b"))
	}
	return note(a, a.plainPath())
}

// entryPath is for calls that would act on /proc itself if given a path into it.
func (a *actor) entryPath() string {
	for {
		if path := a.path(); !strings.HasSuffix(path, "/fd/"+strconv.Itoa(a.file)) {
			return path
		}
	}
}

func (a *actor) dir() int {
	return [...]int{unix.AT_FDCWD, a.folder, 1 << 20}[note(a, pick(a, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2))]
}

func (a *actor) mode() uint32 {
	return note(a, pick[uint32](a, 0o777, 0o777, 0o755, 0o755, 0o700, 0o666, 0o555, 0o2775, 0o200))
}

// limitedStep makes some calls with no free descriptor, or a small limit on the
// size of files. Limits belong to the process, so it is for one thread.
func (a *actor) limitedStep() error {
	if a.IntN(2) == 0 {
		return a.step()
	}
	resource := note(a, pick(a, unix.RLIMIT_NOFILE, unix.RLIMIT_FSIZE))
	var old unix.Rlimit
	if err := unix.Getrlimit(resource, &old); err != nil {
		return err
	}
	if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: 3, Max: old.Max}); err != nil {
		return err
	}
	defer func() { _ = unix.Setrlimit(resource, &old) }() // it was allowed before
	if resource == unix.RLIMIT_FSIZE {
		return unix.Truncate(a.path(), note(a, a.Int64N(9)))
	}
	return a.step()
}

func (a *actor) step() error {
	switch note(a, pick(a, "open", "open", "open", "mkdir", "mkdir", "unlink", "unlink", "rename", "rename", "link",
		"symlink", "mknod", "truncate", "chmod", "fchmod", "umask", "enter")) {
	case "open":
		return a.open()
	case "mkdir":
		return unix.Mkdirat(a.dir(), a.entryPath(), a.mode())
	case "unlink":
		return unix.Unlinkat(a.dir(), a.entryPath(), note(a, pick(a, 0, 0, unix.AT_REMOVEDIR)))
	case "rename":
		return unix.Renameat2(a.dir(), a.entryPath(), a.dir(), a.entryPath(), note(a, pick[uint](a, 0, 0, 0, 0, 1, 2, 3)))
	case "link":
		return unix.Linkat(a.dir(), a.path(), a.dir(), a.entryPath(), note(a, pick(a, 0, unix.AT_SYMLINK_FOLLOW)))
	case "symlink":
		return unix.Symlinkat(note(a, a.plainPath()), a.dir(), a.entryPath())
	case "mknod":
		return unix.Mknodat(a.dir(), a.entryPath(), note(a, pick[uint32](a, 0, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFDIR))|a.mode(), 0)
	case "truncate":
		return unix.Truncate(a.path(), note(a, a.Int64N(9)-1))
	case "chmod":
		return unix.Chmod(a.path(), a.mode())
	case "fchmod":
		return unix.Fchmod(a.file, a.mode())
	case "umask":
		unix.Umask(note(a, pick(a, 0, 0o022, 0o077)))
		return nil
	}
	fd, err := openFolder(note(a, a.plainPath()))
	if err == nil {
		err, a.folder = unix.Close(a.folder), fd
	}
	return err
}

// openFolder returns a number that the guard has not open, so that it shows if
// the guard takes /dev/fd for its own.
func openFolder(path string) (int, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(fd)
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD, 200)
}

func (a *actor) open() error {
	dir, path, flags := a.dir(), a.path(), pick(a, unix.O_RDONLY, unix.O_WRONLY, unix.O_RDWR)
	for _, flag := range [...]int{unix.O_CREAT, unix.O_CREAT, unix.O_EXCL, unix.O_TRUNC, unix.O_APPEND, unix.O_NOFOLLOW, unix.O_CLOEXEC} {
		flags |= pick(a, 0, 0, flag)
	}
	if a.IntN(8) == 0 {
		flags = flags&^unix.O_CREAT | pick(a, unix.O_TMPFILE, unix.O_TMPFILE, unix.O_DIRECTORY)
	}
	var st unix.Stat_t
	if unix.Fstatat(dir, path, &st, 0) == nil && st.Mode&unix.S_IFMT == unix.S_IFIFO {
		flags |= unix.O_NONBLOCK
	}
	how := unix.OpenHow{Flags: uint64(note(a, flags)), Mode: uint64(a.mode())}
	var fd int
	var err error
	if note(a, a.IntN(4) == 0) {
		how.Resolve = note(a, pick[uint64](a, 0, unix.RESOLVE_BENEATH, unix.RESOLVE_IN_ROOT, unix.RESOLVE_NO_SYMLINKS, unix.RESOLVE_NO_MAGICLINKS))
		how.Mode *= uint64(min(flags&unix.O_CREAT, 1))
		// A rename anywhere on the machine can make a scoped look-up ask for another try.
		for err = unix.EAGAIN; errors.Is(err, unix.EAGAIN); {
			fd, err = unix.Openat2(dir, path, &how)
		}
	} else {
		fd, err = unix.Openat(dir, path, flags, uint32(how.Mode))
	}
	if err != nil {
		return err
	}
	status, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	closes, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	_ = unix.Fstat(fd, &st)
	// The guard opens with O_NOFOLLOW, and the kernel keeps that flag for no purpose.
	note(a, fmt.Sprintf("flags %o %d mode %o links %d", status&^unix.O_NOFOLLOW, closes, st.Mode, st.Nlink))
	if st.Mode&unix.S_IFMT != unix.S_IFREG {
		return unix.Close(fd)
	}
	_, err = unix.Write(fd, []byte(strconv.Itoa(a.IntN(1000))))
	_, a.file = unix.Close(a.file), fd
	return err
}

func (a *actor) describe(top string) error {
	return filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
		var st unix.Stat_t
		if err = errors.Join(err, unix.Lstat(path, &st)); err != nil {
			return err
		}
		content, _ := os.Readlink(path)
		if kind := st.Mode & unix.S_IFMT; kind == unix.S_IFREG || kind == unix.S_IFDIR {
			err = unix.Chmod(path, 0o700)
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		fmt.Fprintf(&a.log, "%s %o %d %q\n", path, st.Mode, st.Nlink, content)
		return err
	})
}
