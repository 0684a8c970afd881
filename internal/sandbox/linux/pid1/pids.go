//go:build linux

package pid1

import (
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

// A lock file names its holder by process ID, and others ask kill(pid, 0) whether
// that still lives. So a sandbox numbers its processes far from the host's and
// other sandboxes', and the supervisor answers for an ID that is not in use inside.

const lastPIDFile = "/proc/sys/kernel/ns_last_pid"

// startPIDsAt tries first, and then what fits the limit that all namespaces share
// before Linux 6.14. Where neither can be set, the numbers start at 1.
func startPIDsAt(first int) {
	for _, pid := range [...]int{first, first % plan.FewPIDs} {
		if pid == 0 || os.WriteFile(lastPIDFile, []byte(strconv.Itoa(pid)), 0) == nil {
			return
		}
	}
}

func lastPID() int {
	pid, _ := strconv.Atoi(strings.TrimSpace(string(spawn.ReadSmall(lastPIDFile))))
	return pid
}

// signalRules stops the signals that may be meant for a process outside, and under
// a keeper those that an init could not survive.
func (s *sandbox) signalRules(server *notify.Server) []seccomp.Rule {
	var rules []seccomp.Rule
	if s.plan.Kept {
		rules = s.fatalSignalRules(server)
	}
	first := lastPID()
	server.Handle(unix.SYS_KILL, func(c *notify.Call) notify.Reply { return s.kill(c, first) })
	const sign, why = 1 << 31, "may name a process outside"
	rules = append(rules,
		seccomp.Rule{Call: unix.SYS_KILL, When: []seccomp.Cond{seccomp.AnyBit(0, sign)}, Action: seccomp.Allow, Why: "names a group"},
		seccomp.Rule{Call: unix.SYS_KILL, When: []seccomp.Cond{seccomp.Equal(0, 0)}, Action: seccomp.Allow, Why: "names its own group"},
		seccomp.Rule{Call: unix.SYS_KILL, When: []seccomp.Cond{seccomp.Equal(1, 0)}, Action: seccomp.Notify, Why: why})
	// A stopped call can fail with EINTR, so signals to the likeliest IDs pass.
	const block = plan.PIDBlock
	return append(rules, seccomp.Rule{
		Call: unix.SYS_KILL, Action: seccomp.Notify, Why: why,
		When: []seccomp.Cond{{Arg: 0, Mask: ^uint32(block - 1), Value: uint32(first &^ (block - 1)), Negate: true}},
	})
}

func (s *sandbox) kill(c *notify.Call, first int) notify.Reply {
	id, sig := c.Int(0), syscall.Signal(c.Int(1))
	switch {
	case id == 0 || inNestedNamespace(c.TID):
		return notify.Continue()
	case id == -1:
		return notify.Fail(s.killOthers(c.TID, sig))
	case s.plan.Kept && sig != 0 && s.isInit(max(id, -id)):
		return notify.Fail(unix.EPERM)
	case id < 0 || unix.Kill(id, 0) != unix.ESRCH:
		return notify.Continue()
	}
	// Among so few IDs, one that was in use here is likelier meant than its twin outside.
	if wasInside := id <= lastPID() && (id > first || first < plan.PIDBlock); wasInside && first < plan.FewPIDs {
		return notify.Fail(unix.ESRCH)
	}
	return notify.Later(func(c *notify.Call) notify.Reply {
		outcome := s.probe(id)
		if outcome != 0 {
			return notify.Fail(outcome)
		} else if sig == 0 {
			return notify.Return(0) // PostgreSQL takes EPERM for another user's process, and so for a stale lock
		}
		s.deny(c.TID, report.ForSignal(id))
		return notify.Fail(unix.EPERM)
	})
}

// probe returns what kill(pid, 0) gives outside.
func (s *sandbox) probe(pid int) unix.Errno { return s.askOnLine(protocol.Event{Probe: pid}) }

// askOnLine sends an event with a line, and returns the one word that answers it.
func (s *sandbox) askOnLine(e protocol.Event) unix.Errno {
	line, err := protocol.NewLine()
	if err != nil {
		return unix.EAGAIN
	}
	defer unix.Close(line[0])
	s.send(e, line[1])
	unix.Close(line[1])
	for {
		outcome, _, err := protocol.ReceiveWord(line[0])
		if err == nil {
			return outcome
		} else if err != unix.EINTR { //nolint:errorlint // a bare errno
			return unix.EAGAIN
		}
	}
}

// killOthers is kill(-1) without the inits.
func (s *sandbox) killOthers(caller int, sig syscall.Signal) error {
	all, err := proctree.Descendants(1)
	for _, t := range all {
		if t.Parent != 1 && unix.Tgkill(t.ID, caller, 0) != nil {
			_ = unix.Kill(t.ID, sig) // it may just have ended
		}
	}
	return err
}

// fatalSignalRules protects an init that is not PID 1 from the signals that catchAll
// cannot catch. Go has no handler for 32 and 34, and takes a queued SIGSEGV for a fault.
func (s *sandbox) fatalSignalRules(server *notify.Server) []seccomp.Rule {
	const why = "may name an init"
	var rules []seccomp.Rule
	stop := func(call uintptr, when ...seccomp.Cond) {
		rules = append(rules, seccomp.Rule{Call: call, When: when, Action: seccomp.Notify, Why: why})
	}
	for _, sig := range [...]syscall.Signal{unix.SIGKILL, unix.SIGSTOP, 32, 34} {
		stop(unix.SYS_KILL, seccomp.Equal(1, uint32(sig)))
		stop(unix.SYS_TKILL, seccomp.Equal(1, uint32(sig)))
		stop(unix.SYS_TGKILL, seccomp.Equal(2, uint32(sig)))
	}
	for _, sig := range [...]syscall.Signal{
		unix.SIGKILL, unix.SIGSTOP, 32, 34, unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSTKFLT, unix.SIGSYS,
	} {
		rules = append(rules, refuse(unix.SYS_FCNTL, unix.EPERM, "has the kernel send it to any process",
			seccomp.Equal(1, unix.F_SETSIG), seccomp.Equal(2, uint32(sig))))
	}
	stop(unix.SYS_RT_SIGQUEUEINFO)
	stop(unix.SYS_RT_TGSIGQUEUEINFO)
	for _, call := range [...]uintptr{unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO} {
		server.Handle(call, func(c *notify.Call) notify.Reply {
			if s.isInit(c.Int(0)) && !inNestedNamespace(c.TID) {
				return notify.Fail(unix.EPERM)
			}
			return notify.Continue()
		})
	}
	server.Handle(unix.SYS_PIDFD_SEND_SIGNAL, s.signalByDescriptor)
	stop(unix.SYS_PIDFD_SEND_SIGNAL, seccomp.NotEqual(1, 0))
	return rules
}

// signalByDescriptor makes the call itself, since the caller could swap the descriptor.
func (s *sandbox) signalByDescriptor(c *notify.Call) notify.Reply {
	pidfd, err := c.Dup(c.Int(0))
	if err != nil {
		return notify.Fail(err)
	}
	defer unix.Close(pidfd)
	_, rest, isPidfd := strings.Cut(string(spawn.ReadSmall("/proc/self/fdinfo/"+strconv.Itoa(pidfd))), "\nPid:\t")
	number, _, _ := strings.Cut(rest, "\n")
	if pid, _ := strconv.Atoi(number); !isPidfd || s.isInit(pid) {
		return notify.Fail(unix.EPERM)
	}
	return notify.Fail(unix.PidfdSendSignal(pidfd, syscall.Signal(c.Int(1)), nil, c.Int(3)))
}
