package explain

import (
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/toolenv"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Variable answers for an environment variable.
func (a *Explainer) Variable(name string) Answer {
	p := a.session.Policy
	if i := slices.IndexFunc(p.Credentials.Variables, func(m policy.Mask) bool { return m.Name == name && m.Barred == "" }); i >= 0 {
		return allowed(report.KindEnv, name, "with a stand-in for its secret", p.Credentials.Variables[i].Source)
	}
	if toolenv.Replaced(name) {
		return blocked(report.Denial{Kind: report.KindEnv, Target: name, Rule: "the sandbox sets its own proxy", Source: policy.Source{}.String()})
	}
	if rule, withheld := toolenv.Withholds(name, p); withheld {
		return blocked(report.ForVariable(name, rule))
	}
	if i := slices.IndexFunc(p.Env.Pass, func(e policy.Entry) bool { return e.Value == name }); i >= 0 {
		return allowed(report.KindEnv, name, p.Env.Pass[i].Source.Key+" "+name, p.Env.Pass[i].Source)
	}
	return allowed(report.KindEnv, name, "no rule withholds it", policy.Source{})
}

// namesVariable reports whether a word that is no file's name means a variable.
func (a *Explainer) namesVariable(word string) bool {
	if strings.ContainsAny(word, "./") {
		return false
	}
	_, withheld := toolenv.Withholds(word, &policy.Policy{Env: policy.Env{Withhold: a.session.Policy.Env.Withhold}})
	return a.session.Dirs.Getenv(word) != "" || withheld && word == strings.ToUpper(word)
}

// Engine returns the name of the engine that would run commands, or "".
func (a *Explainer) Engine() string { return a.engine.Name }
