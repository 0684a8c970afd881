package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	probes["time-calls"] = timeCalls
	probes["write-and-run"] = writeAndRun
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
