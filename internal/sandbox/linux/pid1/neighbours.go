//go:build linux

package pid1

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// neighbourRules does for the landlock engine what PID and IPC namespaces do for
// the others. A process ID is passed in a register, which the caller cannot
// change while it waits, so these calls may be checked and let continue. Where Landlock
// has scoped the command away from all of init, it refuses the signals itself.
func neighbourRules(server *notify.Server, scoped bool) []seccomp.Rule {
	var rules []seccomp.Rule
	check := func(call uintptr, arg int, when ...seccomp.Cond) {
		server.Handle(call, func(c *notify.Call) notify.Reply { return onlyInside(c, c.Int(arg)) })
		rules = append(rules, seccomp.Rule{Call: call, When: append(when, seccomp.NotEqual(arg, 0)), Action: seccomp.Notify, Why: "names a process"})
	}
	for _, call := range [...]uintptr{
		unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR,
	} {
		check(call, 0)
	}
	const ioprioProcess = 1
	for call, one := range map[uintptr]uint32{unix.SYS_SETPRIORITY: unix.PRIO_PROCESS, unix.SYS_IOPRIO_SET: ioprioProcess} {
		rules = append(rules, refuse(call, unix.EPERM, "reaches a whole group or user", seccomp.NotEqual(0, one)))
		check(call, 1)
	}
	for _, call := range [...]uintptr{
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
	} {
		rules = append(rules, refuse(call, unix.ENOSYS, "its objects are the host's"))
	}
	// The holder of a lock file is probed with signal 0, and EPERM would pass for dead.
	probe := seccomp.Rule{Call: unix.SYS_KILL, When: []seccomp.Cond{seccomp.Equal(1, 0)}, Action: seccomp.Notify, Why: "asks whether a process lives"}
	server.Handle(unix.SYS_KILL, func(c *notify.Call) notify.Reply {
		if c.Int(1) == 0 {
			return notify.Fail(unix.Kill(c.Int(0), 0))
		}
		return onlyInside(c, c.Int(0))
	})
	if scoped {
		return append(rules, probe)
	}
	// The thread that starts the command has this filter too. If the Go runtime
	// stops the world from there, nothing would be left to answer its signals.
	rules = append(rules, seccomp.Rule{
		Call: unix.SYS_TGKILL, When: []seccomp.Cond{seccomp.Equal(0, uint32(os.Getpid())), seccomp.Equal(2, uint32(unix.SIGURG))},
		Action: seccomp.Allow, Why: "only makes one of init's goroutines yield",
	})
	for _, call := range [...]uintptr{unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO} {
		check(call, 0)
	}
	rules = append(rules, seccomp.Rule{Call: unix.SYS_KILL, When: []seccomp.Cond{seccomp.NotEqual(0, 0)}, Action: seccomp.Notify, Why: "names a process"})
	check(unix.SYS_FCNTL, 2, seccomp.Equal(1, unix.F_SETOWN))
	// Joining a group of the host's would bring it within reach of kill(0).
	server.Handle(unix.SYS_SETPGID, func(c *notify.Call) notify.Reply {
		if c.Int(1) < 0 || inside(c.Int(1)) {
			return notify.Continue()
		}
		return onlyInside(c, -c.Int(1))
	})
	const setOwner, setGroup, why = 0x8901, 0x8902, "has signals sent to a process that is named in memory" // FIOSETOWN, SIOCSPGRP
	return append(rules,
		seccomp.Rule{Call: unix.SYS_SETPGID, When: []seccomp.Cond{seccomp.NotEqual(1, 0)}, Action: seccomp.Notify, Why: "names a group"},
		refuse(unix.SYS_PIDFD_SEND_SIGNAL, unix.ENOSYS, "its descriptor can be swapped"),
		refuse(unix.SYS_FCNTL, unix.EPERM, why, seccomp.Equal(1, unix.F_SETOWN_EX)),
		refuse(unix.SYS_IOCTL, unix.EPERM, why, seccomp.Equal(1, setOwner)),
		refuse(unix.SYS_IOCTL, unix.EPERM, why, seccomp.Equal(1, setGroup)))
}

// onlyInside lets a call continue if id is a thread or process of the sandbox,
// or the negative of a group that has no other members.
func onlyInside(c *notify.Call, id int) notify.Reply {
	switch isProcess, isGroup := id > 0, id < -1; {
	case id == c.TID, isProcess && inside(id), isGroup && proctree.Confined(-id, os.Getpid()):
		return notify.Continue()
	}
	if unix.Kill(id, 0) == unix.ESRCH {
		return notify.Fail(unix.ESRCH)
	}
	return notify.Fail(unix.EPERM)
}

// inside reports whether a task descends from init, which adopts all orphans.
func inside(id int) bool {
	t, ok := proctree.Get(id)
	for ok && t.Parent != os.Getpid() {
		t, ok = proctree.Get(t.Parent)
	}
	return ok
}
