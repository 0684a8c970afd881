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

// Options says how to add grants.
type Options struct {
	Global bool                    // for every project
	Create func(path string) error // unless nil, called for each target once all have passed
}

// Add remembers grants, or none if one of them would have no effect: the user
// must not believe that something is allowed when it is not. They are those of
// one call of Parse. It returns the grants as they are stored.
func Add(s project.Dirs, loaded *settings.Result, typed []Grant, o Options) ([]Stored, error) {
	store := typed[0].Store(s, o.Global)
	grants, links := make([]Grant, len(typed)), make([][]string, len(typed))
	for i, g := range typed {
		grants[i], links[i] = g.resolved()
	}
	err := store.Update(func(c *state.Choices) error {
		for _, g := range grants {
			g.setIn(c, true)
		}
		after, err := loaded.With(store, *c)
		if fault, ok := errors.AsType[*settings.Error](err); ok {
			return fmt.Errorf("cannot allow that: %s", report.Escape(fault.Cause)) // its line was never written
		} else if err != nil {
			return err
		}
		a, err := newExplainer(s, after)
		if err != nil {
			return err
		}
		for i, g := range grants {
			if why := g.obstacle(after, a, links[i]); why != "" {
				return fmt.Errorf("cannot allow %s: %s", typed[i], why)
			}
		}
		return createAll(grants, o.Create)
	})
	if err != nil {
		return nil, err
	}
	stored, entries := make([]Stored, len(grants)), make([]state.Entry, len(grants))
	for i, g := range grants {
		stored[i], entries[i] = Stored{g, store}, g.entry(state.EventGranted, store)
	}
	return stored, record(s, entries)
}

// Stored is a grant and the store that holds it, or held it.
type Stored struct {
	Grant
	In state.Store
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

func newExplainer(s project.Dirs, loaded *settings.Result) (*explain.Explainer, error) {
	current, err := sandbox.New(s, loaded)
	if err != nil {
		return nil, err
	}
	return explain.New(current)
}

// obstacle says why g, which was named through links, cannot be allowed.
func (g Grant) obstacle(after *settings.Result, a *explain.Explainer, links []string) string {
	if slices.ContainsFunc(links, a.Replaceable) {
		return fmt.Sprintf("it runs through a link that sandboxed commands can change, and now leads to %s; if you mean that, name it",
			report.Quote(fspath.Real(g.Target)))
	}
	if !utf8.ValidString(g.Target) {
		return "it leads to a name that is not valid UTF-8, and cannot be stored"
	}
	if g.Kind == report.GrantSetting {
		return g.settingObstacle(after, a)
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

func (g Grant) answer(a *explain.Explainer) explain.Answer {
	switch g.Kind {
	case report.GrantWrite:
		return a.Write(g.Target)
	case report.GrantRead:
		return a.Read(g.Target)
	case report.GrantSocket:
		return a.Socket(g.Target)
	}
	rule, _ := policy.ParseHostRule(g.Target) // Parse has checked it
	return a.Connect(policy.Target{Host: rule.Pattern, Port: rule.Port})
}

// StillAllowed names the other rules that go on allowing what was revoked. It
// says nothing while the settings are broken, as nothing runs then.
func StillAllowed(s project.Dirs, revoked []Stored) (lines []string) {
	loaded, err := settings.Load(s, settings.Flags{})
	if err != nil {
		return nil
	}
	a, err := newExplainer(s, loaded)
	if err != nil {
		return nil
	}
	for _, g := range revoked {
		if g.Kind == report.GrantSetting {
			if rule := g.ruleIn(loaded, settings.Applied); rule != nil {
				lines = append(lines, fmt.Sprintf("%s is still allowed: %s (%s)", g, rule.Source.Key, rule.Source))
			}
		} else if answer := g.answer(a); answer.Decision == explain.Allowed {
			lines = append(lines, fmt.Sprintf("%s is still allowed: %s (%s)", g, answer.Rule, answer.Source))
		}
	}
	return lines
}
