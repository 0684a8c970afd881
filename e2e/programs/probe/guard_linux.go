package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	probes["time-calls"] = timeCalls
	probes["write-and-run"] = writeAndRun
	probes["write-in-chroot"] = writeInChroot
	probes["full-queue"] = fullQueue
	// write-undumpable FILE
	probes["write-undumpable"] = func(args []string) error {
		if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
			return err
		}
		root, err := os.OpenRoot(".")
		if err != nil {
			return err
		}
		return root.WriteFile(args[0], []byte("written"), 0o644)
	}
	probes["landlock"] = func([]string) error {
		if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); errno != 0 {
			return errno
		}
		return nil
	}
}

// writeAndRun fails with ETXTBSY if another process keeps a new file open.
func writeAndRun([]string) error {
	for i := range 100 {
		name := "./script" + strconv.Itoa(i)
		err := os.WriteFile(name, []byte("#!/bin/true\n"), [...]os.FileMode{0o755, 0o644}[i%2])
		if err == nil && i%2 == 1 {
			err = os.Chmod(name, 0o755)
		}
		if err = errors.Join(err, exec.Command(name).Run()); err != nil {
			return err
		}
	}
	return nil
}

// timeCalls create|mkdir|read DIR THREADS prints the nanoseconds that a call
// takes, over all threads, in the fastest of several batches.
func timeCalls(args []string) error {
	const batches, calls = 10, 400
	var what, dir string
	var threads int
	if _, err := fmt.Sscan(strings.Join(args, " "), &what, &dir, &threads); err != nil {
		return err
	}
	top, err := os.MkdirTemp(os.ExpandEnv(dir), "")
	if err != nil {
		return err
	}
	best, errs := time.Hour, make([]error, threads)
	for batch := range batches {
		var group sync.WaitGroup
		start := time.Now()
		for thread := range threads {
			group.Go(func() {
				folder := fmt.Sprintf("%s/%d-%d/", top, batch, thread)
				err := os.Mkdir(folder, 0o755)
				for i := 0; i < calls && err == nil; i++ {
					err = timedCall(what, folder, i)
				}
				errs[thread] = errors.Join(errs[thread], err)
			})
		}
		group.Wait()
		best = min(best, time.Since(start))
	}
	fmt.Println(best.Nanoseconds() / int64(calls*threads))
	return errors.Join(errs...)
}

func timedCall(what, folder string, i int) error {
	path, flags := folder+strconv.Itoa(i), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC
	switch what {
	case "mkdir":
		return unix.Mkdir(path, 0o755)
	case "read":
		path, flags = folder, unix.O_RDONLY
	}
	fd, err := unix.Open(path, flags, 0o644)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// writeInChroot DIR makes DIR its root, and writes through paths that would leave
// it for a process with another root.
func writeInChroot(args []string) error {
	if err := errors.Join(unix.Chroot(args[0]), os.Mkdir("/etc", 0o755), unix.Chdir("/etc"), os.Symlink("/etc", "link")); err != nil {
		return err
	}
	var err error
	for _, path := range []string{"/etc/absolute", "relative", "link/linked", "../../above"} {
		err = errors.Join(err, os.WriteFile(path, nil, 0o644))
	}
	return err
}

// fullQueue connects to a listener of its own that accepts nothing. Neither a
// socket that does not block nor a signal's handler may have to wait for it.
func fullQueue([]string) error {
	listener, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err = errors.Join(err, unix.Bind(listener, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}), unix.Listen(listener, 0)); err != nil {
		return err
	}
	address, _ := unix.Getsockname(listener)
	connect := func(flags int) error {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|flags, 0)
		if err != nil {
			return err
		}
		return unix.Connect(fd, address)
	}
	if err := connect(0); err != nil {
		return err
	}
	if err := connect(unix.SOCK_NONBLOCK); !errors.Is(err, unix.EINPROGRESS) {
		return fmt.Errorf("a socket that does not block: %w", err)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGUSR1)
	runtime.LockOSThread()
	thread := unix.Gettid()
	go func() {
		time.Sleep(50 * time.Millisecond) // if that is too short, the test shows less
		_ = unix.Tgkill(os.Getpid(), thread, unix.SIGUSR1)
		<-signals
		_, _, _ = unix.Accept(listener)
	}()
	return connect(0)
}
