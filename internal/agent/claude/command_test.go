package claude

import (
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
)

func TestTranslate(t *testing.T) {
	mode := func(m policy.Mode) policy.Commands {
		return policy.Commands{Mode: policy.Setting[policy.Mode]{Value: m}}
	}
	excluded := policy.Commands{Excluded: []policy.Entry{{Value: "make"}}}
	for name, c := range map[string]struct {
		rules      policy.Commands
		request    permission.Request
		mode, want string
	}{
		"auto-allow":         {mode: "auto", want: "allow"},
		"plan":               {mode: modePlan},
		"regular":            {rules: mode(policy.ModeRegular)},
		"off":                {rules: mode(policy.ModeOff)},
		"ask rule":           {rules: policy.Commands{Ask: []policy.Entry{{Value: "Bash(make)"}}}, mode: modeBypass, want: "ask"},
		"deny rule":          {rules: policy.Commands{Deny: []policy.Entry{{Value: "Bash(make)"}}}, mode: modePlan, want: "deny"},
		"excluded":           {rules: excluded, mode: "auto", want: "ask"},
		"excluded in bypass": {rules: excluded, mode: modeBypass},
		"no engine":          {request: permission.Request{Unavailable: "none"}, mode: "auto", want: "ask"},
		"escape in bypass":   {request: permission.Request{Escape: true}, mode: modeBypass, want: "ask"},
	} {
		c.request.Script = "make"
		if got := translate(permission.Decide(c.rules, c.request), c.mode); got.Decision != c.want {
			t.Errorf("%s: got %+v, want %q", name, got, c.want)
		}
	}
}
