// Command without runs a program as on a host that lacks something:
//
//	without namespaces|landlock|listener|killable PROGRAM ARG…
package main

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
)

func main() {
	runtime.LockOSThread()
	if err := restrict(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	cmd := exec.Command(os.Args[2], os.Args[3:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if os.Args[1] != "listener" {
		log.Fatal(unix.Exec(cmd.Path, cmd.Args, os.Environ()))
	}
	// A listener counts only while somebody has it open.
	if err := cmd.Run(); cmd.ProcessState == nil {
		log.Fatal(err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}

func restrict(what string) error {
	refuse := func(call uintptr, errno unix.Errno, when ...seccomp.Cond) seccomp.Rule {
		return seccomp.Rule{Call: call, When: when, Action: seccomp.Errno(errno)}
	}
	rules, known := map[string][]seccomp.Rule{
		// As Docker's default profile has it for a container without added capabilities.
		"namespaces": {
			refuse(unix.SYS_CLONE, unix.EPERM, seccomp.AnyBit(0, unix.CLONE_NEWUSER|unix.CLONE_NEWNS|unix.CLONE_NEWPID|unix.CLONE_NEWNET)),
			refuse(unix.SYS_CLONE3, unix.ENOSYS), refuse(unix.SYS_UNSHARE, unix.EPERM), refuse(unix.SYS_MOUNT, unix.EPERM),
			refuse(unix.SYS_PIDFD_GETFD, unix.EPERM),
		},
		"landlock": {refuse(unix.SYS_LANDLOCK_CREATE_RULESET, unix.ENOSYS)},
		"listener": nil,
		// As before Linux 5.19.
		"killable": {refuse(unix.SYS_SECCOMP, unix.EINVAL, seccomp.AnyBit(1, unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV))},
	}[what]
	if !known {
		return errors.New("cannot do without " + what)
	}
	program, err := seccomp.Compile(rules)
	if err = errors.Join(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return err
	}
	if what == "listener" {
		_, err = program.Listen()
		return err
	}
	return program.Install()
}
