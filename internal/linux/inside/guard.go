//go:build linux

package inside

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/inside/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/seccomp"
)

// actsForCommand reports whether any of the command's calls stop in init.
func (s *sandbox) actsForCommand() bool { return s.plan.Guard }

// intercept registers init's handlers and returns the rules that lead to them.
func (s *sandbox) intercept(_ *notify.Server) ([]seccomp.Rule, error) {
	return s.socketRules(), nil
}
