package allow

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"unicode/utf8"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/explain"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// Add remembers grants, or none if one of them would have no effect: the user
// must not believe that something is allowed when it is not. create, unless
// nil, is called for each target once all have passed. It returns the grants
// as they are stored.
func Add(s project.Site, loaded *settings.Result, typed []Grant, create func(path string) error) ([]Grant, error) {
	grants, links := make([]Grant, len(typed)), make([][]string, len(typed))
	for i, g := range typed {
		grants[i], links[i] = g.resolved()
	}
	err := state.Update(s, func(c *state.Choices) error {
		for _, g := range grants {
			if list := g.Kind.list(c); !slices.Contains(*list, g.Target) {
				*list = append(*list, g.Target)
			}
		}
		after, err := loaded.With(*c)
		if err != nil {
			return err
		}
		a, err := newAudit(s, after)
		if err != nil {
			return err
		}
		for i, g := range grants {
			if why := g.obstacle(after, a, links[i]); why != "" {
				return fmt.Errorf("cannot allow %s: %s", typed[i], why)
			}
		}
		return createAll(grants, create)
	})
	if err != nil {
		return nil, err
	}
	return grants, record(s, state.EventGranted, grants)
}

func createAll(grants []Grant, create func(path string) error) error {
	if create == nil {
		return nil
	}
	for _, g := range grants {
		if err := create(g.Target); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func newAudit(s project.Site, loaded *settings.Result) (*explain.Audit, error) {
	current, err := sandbox.New(s, loaded)
	if err != nil {
		return nil, err
	}
	return explain.New(current)
}

// obstacle says why g, which was named through links, cannot be allowed.
func (g Grant) obstacle(after *settings.Result, a *explain.Audit, links []string) string {
	if slices.ContainsFunc(links, a.Replaceable) {
		return fmt.Sprintf("it runs through a link that sandboxed commands can change, and now leads to %s; if you mean that, name it",
			report.Quote(fspath.Real(g.Target)))
	}
	if !utf8.ValidString(g.Target) {
		return "it leads to a name that is not valid UTF-8, and cannot be stored"
	}
	for _, rule := range after.Rules {
		switch {
		case rule.Source.Scope != policy.ScopeRemembered || rule.Source.Key != "allow "+string(g.Kind):
		case rule.Path != nil && rule.Path.Base != g.Target, rule.Host != nil && rule.Value != g.Target:
		case rule.Status == settings.Ignored:
			return rule.Note
		}
	}
	if answer := g.answer(a); answer.Decision != explain.Allowed {
		return fmt.Sprintf("%s (%s)", answer.Rule, answer.Source)
	}
	return ""
}

func (g Grant) answer(a *explain.Audit) explain.Answer {
	switch g.Kind {
	case Write:
		return a.Write(g.Target)
	case Read:
		return a.Read(g.Target)
	case Socket:
		return a.Socket(g.Target)
	}
	rule, _ := policy.ParseHostRule(g.Target) // Parse has checked it
	return a.Connect(policy.Target{Host: rule.Pattern, Port: rule.Port})
}

// StillAllowed names the other rules that go on allowing what was revoked. It
// says nothing while the settings are broken, as nothing runs then.
func StillAllowed(s project.Site, revoked []Grant) (lines []string) {
	loaded, err := settings.Load(s, settings.Flags{})
	if err != nil {
		return nil
	}
	a, err := newAudit(s, loaded)
	if err != nil {
		return nil
	}
	for _, g := range revoked {
		if answer := g.answer(a); answer.Decision == explain.Allowed {
			lines = append(lines, fmt.Sprintf("%s is still allowed: %s (%s)", g, answer.Rule, answer.Source))
		}
	}
	return lines
}
