//go:build linux

package pid1

import (
	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

func refuse(call uintptr, errno unix.Errno, why string, when ...seccomp.Cond) seccomp.Rule {
	return seccomp.Rule{Call: call, When: when, Action: seccomp.Errno(errno), Why: why}
}

// refusals lists the calls that reach past the namespaces and Landlock. ENOSYS
// is the answer where programs have a fallback for older kernels.
func refusals(p *plan.Plan) []seccomp.Rule {
	rules := []seccomp.Rule{
		refuse(unix.SYS_IO_URING_SETUP, unix.ENOSYS, "its operations pass no filter"),
		refuse(unix.SYS_IO_URING_ENTER, unix.ENOSYS, "its operations pass no filter"),
		refuse(unix.SYS_IO_URING_REGISTER, unix.ENOSYS, "its operations pass no filter"),
		refuse(unix.SYS_IOCTL, unix.EPERM, "types into the user's shell", seccomp.Equal(1, unix.TIOCSTI)),
		refuse(unix.SYS_IOCTL, unix.EPERM, "pastes into the console", seccomp.Equal(1, unix.TIOCLINUX)),
		refuse(unix.SYS_IOCTL, unix.EPERM, "replaces the terminal's driver", seccomp.Equal(1, unix.TIOCSETD)),
		refuse(unix.SYS_IOCTL, unix.EPERM, "makes a console key type a command", seccomp.Masked(1, ^uint32(0xff), consoleIoctls)),
		refuse(unix.SYS_KEYCTL, unix.EPERM, "the user's keyrings are inherited"),
		refuse(unix.SYS_ADD_KEY, unix.EPERM, "the user's keyrings are inherited"),
		refuse(unix.SYS_REQUEST_KEY, unix.EPERM, "starts a helper on the host"),
		refuse(unix.SYS_BPF, unix.EPERM, "loads code into the kernel"),
		refuse(unix.SYS_PERF_EVENT_OPEN, unix.EPERM, "can watch host processes"),
		refuse(unix.SYS_USERFAULTFD, unix.EPERM, "can stall the kernel, and init, in a read"),
		refuse(unix.SYS_SYSLOG, unix.EPERM, "the kernel's log is the host's"),
		refuse(unix.SYS_OPEN_BY_HANDLE_AT, unix.EPERM, "opens a file without passing its mounts"),
		refuse(unix.SYS_SOCKET, unix.EAFNOSUPPORT, "vsock and others ignore network namespaces",
			seccomp.NotEqual(0, unix.AF_UNIX), seccomp.NotEqual(0, unix.AF_INET),
			seccomp.NotEqual(0, unix.AF_INET6), seccomp.NotEqual(0, unix.AF_NETLINK)),
		refuse(unix.SYS_SOCKETPAIR, unix.EAFNOSUPPORT, "as for socket", seccomp.NotEqual(0, unix.AF_UNIX)),
	}
	if p.Lasting {
		rules = append(rules, tagRefusals()...)
	}
	if !p.NestedUserNamespaces {
		rules = append(rules, namespaceRefusals()...)
	}
	if p.Job == engine.JobShared {
		rules = append(rules, groupRefusals(p.ABI)...)
	}
	return rules
}

// consoleIoctls is the range of the KD* requests of a virtual console.
const consoleIoctls = 0x4b00

func namespaceRefusals() []seccomp.Rule {
	const (
		namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
			unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
		why = "a new user namespace brings every capability back"
	)
	rules := []seccomp.Rule{
		refuse(unix.SYS_CLONE, unix.EPERM, why, seccomp.AnyBit(0, namespaces)),
		refuse(unix.SYS_UNSHARE, unix.EPERM, why, seccomp.AnyBit(0, namespaces|unix.CLONE_NEWTIME)),
		refuse(unix.SYS_CLONE3, unix.ENOSYS, "its flags are in memory, which a filter cannot read"),
	}
	for _, call := range [...]uintptr{
		unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR,
		unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR, unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK,
	} {
		rules = append(rules, refuse(call, unix.EPERM, "the namespaces and mounts are final"))
	}
	return rules
}

// namespaceReports takes over the refusal of a new user namespace, to tell of it.
func (s *sandbox) namespaceReports(server *notify.Server) (rules []seccomp.Rule) {
	if p := s.plan; p.NestedUserNamespaces || p.Engine == plan.LandlockOnly || !s.actsForCommand() {
		return nil
	}
	for _, call := range [...]uintptr{unix.SYS_CLONE, unix.SYS_UNSHARE} {
		server.Handle(call, func(c *notify.Call) notify.Reply {
			s.deny(c.TID, report.ForNamespace())
			return notify.Fail(unix.EPERM)
		})
		rules = append(rules, seccomp.Rule{Call: call, When: []seccomp.Cond{seccomp.AnyBit(0, unix.CLONE_NEWUSER)}, Action: seccomp.Notify, Why: "is always refused"})
	}
	return rules
}

// groupRefusals is for a command that shares a process group with the host.
// A PID namespace does not hold back calls that address "my group".
func groupRefusals(abi landlock.ABI) []seccomp.Rule {
	const (
		why         = "reaches the host's processes in the same group"
		ioprioGroup = 2
		signalGroup = 1 << 2 // PIDFD_SIGNAL_PROCESS_GROUP
	)
	rules := []seccomp.Rule{
		refuse(unix.SYS_SETPRIORITY, unix.EPERM, why, seccomp.Equal(0, unix.PRIO_PGRP), seccomp.Equal(1, 0)),
		refuse(unix.SYS_IOPRIO_SET, unix.EPERM, why, seccomp.Equal(0, ioprioGroup), seccomp.Equal(1, 0)),
	}
	if abi < landlock.ABIScopes {
		rules = append(rules,
			refuse(unix.SYS_KILL, unix.EPERM, why, seccomp.Equal(0, 0)),
			refuse(unix.SYS_PIDFD_SEND_SIGNAL, unix.EPERM, why, seccomp.AnyBit(3, signalGroup)))
	}
	return rules
}
