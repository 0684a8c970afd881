//go:build linux

package pid1

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/guard"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/hostnet"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// actsForCommand reports whether any of the command's calls stop in init.
func (s *sandbox) actsForCommand() bool { return s.plan.Guard || s.plan.Gateway }

// intercept registers init's handlers and returns the rules that lead to them.
func (s *sandbox) intercept(server *notify.Server) []seccomp.Rule {
	var rules []seccomp.Rule
	if p := s.plan; p.Engine == plan.LandlockOnly {
		rules = append(neighbourRules(server, p.ABI >= landlock.ABIScopes && !p.Lasting), hostnet.Register(server, hostnet.Config{
			Network: p.Network, ProxyPort: p.HostProxyPort, Deny: s.deny,
			Private: slices.DeleteFunc(slices.Clone(p.Landlock.Native), func(dir string) bool { return dir == "/dev/shm" }),
		})...)
	} else {
		rules = s.socketRules(server)
		if s.actsForCommand() {
			rules = append(append(rules, s.limitRule(server)), s.signalRules(server)...)
		}
	}
	if s.plan.Engine != plan.Namespaces && s.actsForCommand() {
		// Init has no CAP_SYS_PTRACE here, and could no longer serve such a process.
		// All that could look into it now is in the sandbox with it.
		rules = append(rules, refuse(unix.SYS_PRCTL, 0, "pretends to", seccomp.Equal(0, unix.PR_SET_DUMPABLE), seccomp.Equal(1, 0)))
	}
	if s.plan.Guard {
		rules = append(rules, s.startGuard(server)...)
	}
	return rules
}

func (s *sandbox) startGuard(server *notify.Server) []seccomp.Rule {
	p := s.plan
	g := guard.New(guard.Config{
		Files: p.Files, Network: p.Network, Home: p.Home,
		Guarded: p.Landlock.Guarded, Native: p.Landlock.Native,
		Trace: p.Trace, Chroots: p.NestedUserNamespaces, NoMounts: p.Engine == plan.LandlockOnly,
		Shared: os.NewFile(uintptr(s.shared(protocol.Guards)), string(protocol.Guards)),
		Deny:   s.deny, Notice: s.notice, Reshape: s.reshape, Recorder: s.recorders(), Supervisor: s.draftsSupervisor(),
	})
	g.Register(server)
	s.begin = append(s.begin, g.Begin)
	s.finish, s.settle = append(s.finish, g.Finish), append(s.settle, g.Settle)
	return g.Rules()
}

func (s *sandbox) reshape(tid int, path string, mode uint32) error {
	if errno := s.askOnLine(protocol.Event{Command: s.commandOf(tid).ID, Reshape: &protocol.Reshape{Path: path, Mode: mode}}); errno != 0 {
		return errno
	}
	return nil
}
