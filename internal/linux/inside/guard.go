//go:build linux

package inside

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/inside/guard"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/inside/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/wire"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// actsForCommand reports whether any of the command's calls stop in init.
func (s *sandbox) actsForCommand() bool { return s.plan.Guard || s.plan.Gateway }

// intercept registers init's handlers and returns the rules that lead to them.
func (s *sandbox) intercept(server *notify.Server) ([]seccomp.Rule, error) {
	rules := s.socketRules(server)
	if s.plan.Guard {
		rules = append(rules, s.startGuard(server)...)
	}
	return rules, nil
}

func (s *sandbox) startGuard(server *notify.Server) []seccomp.Rule {
	p := s.plan
	g := guard.New(guard.Config{
		Files: p.Files, Network: p.Network, Home: p.Home,
		Guarded: p.Landlock.Guarded, Native: p.Landlock.Native,
		Trace: p.Trace, Chroots: p.NestedUserNamespaces,
		Deny:   func(d report.Denial) { s.send(wire.Event{Denial: &d}) },
		Notice: func(text string) { s.send(wire.Event{Notice: text}) },
	})
	g.Register(server)
	s.finish = append(s.finish, g.Finish)
	return g.Rules()
}
