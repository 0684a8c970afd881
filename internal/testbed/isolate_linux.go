package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// exitNoIsolation is the status with which the isolating stage says that it
// was not allowed to set up. A test binary exits with 0, 1 or 2.
const exitNoIsolation = 77

// runIsolated runs the isolating stage as PID 1 of new namespaces, so that no
// process outlives the suite. Only a user other than root needs a user
// namespace for that, and keeps their own ID in it.
func runIsolated(cmd *exec.Cmd) error {
	attr := cmd.SysProcAttr
	attr.Cloneflags = unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	if uid, gid := os.Getuid(), os.Getgid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN}
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w: %w", errNoIsolation, err)
	}
	err := cmd.Wait()
	if cmd.ProcessState.ExitCode() == exitNoIsolation {
		return errNoIsolation
	}
	return err
}

// isolate furnishes the new namespaces, then runs the tests without privileges
// that their user would not have.
func isolate() error {
	runtime.LockOSThread() // capabilities and the parent's death signal belong to a thread
	dir := os.Getenv(dirVar)
	uid, err := strconv.Atoi(os.Getenv(uidVar))
	if err != nil {
		return err
	}
	if err := errors.Join(mountEtc(dir, uid), configureNetwork()); err != nil {
		fmt.Fprintln(os.Stderr, "testbed:", err)
		os.Exit(exitNoIsolation)
	}
	if err := errors.Join(
		unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0),
		unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0),
	); err != nil {
		return err
	}
	tests := asUser(stageCommand(context.Background(), filepath.Dir(dir), "tests", os.Args[1:], append(os.Environ(), isolatedVar+"=1")), uid)
	if err := tests.Start(); err != nil {
		return err
	}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case pid == tests.Process.Pid && status.Signaled():
			return fmt.Errorf("the tests died of %v", status.Signal())
		case pid == tests.Process.Pid:
			os.Exit(status.ExitStatus())
		}
	}
}

// mountEtc gives the suite its own resolver and hosts file, and an account
// whose home is not the developer's, since ssh and Java ignore $HOME.
func mountEtc(dir string, uid int) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	name, gid := "tester", groupOf(uid)
	if uid == 0 {
		name = "root"
	}
	for file, content := range map[string]string{
		"resolv.conf":   "nameserver " + resolverAddr + "\n",
		"hosts":         "127.0.0.1 localhost\n::1 localhost\n",
		"nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n",
		"passwd":        withAccount("/etc/passwd", uid, fmt.Sprintf("%s:*:%d:%d::%s/account:/bin/sh\n", name, uid, gid, dir)),
		"group":         withAccount("/etc/group", gid, fmt.Sprintf("%s:*:%d:\n", name, gid)),
	} {
		source := filepath.Join(dir, file)
		if err := errors.Join(os.WriteFile(source, []byte(content), 0o644), os.Chown(source, uid, gid)); err != nil {
			return err
		}
		// Without such a file, the defaults already name this resolver.
		if err := unix.Mount(source, "/etc/"+file, "", unix.MS_BIND, ""); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("mount /etc/%s: %w", file, err)
		}
	}
	return nil
}

// withAccount returns a user or group database with entry in place of id's.
func withAccount(file string, id int, entry string) string {
	content, _ := os.ReadFile(file) // a minimal guest may have none
	for line := range strings.Lines(string(content)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] != strconv.Itoa(id) {
			entry += line
		}
	}
	return entry
}

func kernelLandlock() int {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(abi)
}
