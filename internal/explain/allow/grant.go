// Package allow adds and removes the grants that are remembered for a project.
package allow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Grant allows one thing, which is in the form in which it is stored.
type Grant struct {
	Kind   report.GrantKind // host, write, read, socket or setting
	Key    string           // of a setting
	Target string           // empty for a setting that is only turned on

	bundle string // the name that stood for it and others, such as "@npm"
}

// typed returns the grant as `deadbolt allow` takes it.
func (g Grant) typed() report.Remedy {
	switch {
	case g.Kind != report.GrantSetting:
		return report.Allow(g.Kind, g.Target)
	case g.Target == "":
		return report.Set(g.Key)
	}
	return report.Set(g.Key, g.Target)
}

func (g Grant) String() string { return strings.TrimPrefix(g.typed().String(), "deadbolt allow ") }

func (g Grant) isPath() bool {
	return g.Kind != report.GrantHost && g.Kind != report.GrantSetting && g.Target[0] == '/'
}

// Store returns where g is kept. The folders that a command may write are each
// working directory's own; the rest is granted once for a repository.
func (g Grant) Store(s project.Dirs, global bool) state.Store {
	switch {
	case global:
		return state.Global(s)
	case g.Kind == report.GrantWrite:
		return state.Own(s)
	}
	return state.Repository(s)
}

// resolved returns g as it is stored, and the links on the way to its target.
// A path to read or write is stored without links, so that a run can tell if a
// command, in whichever project, has put one there since. A socket keeps its
// name: an agent's link is aimed anew at each login.
func (g Grant) resolved() (stored Grant, links []string) {
	if !g.isPath() {
		return g, nil
	}
	var paths fspath.Resolver
	real, links := paths.Resolve(g.Target)
	if g.Kind != report.GrantSocket {
		g.Target = real
	}
	return g, links
}

// Caution says what is unusually wide about g, if anything.
func (g Grant) Caution(s project.Dirs) string {
	waysOut := policy.Network{UnixSockets: []policy.PathRule{{Base: g.Target}}}.WaysOut()
	switch {
	case g.Kind == report.GrantSetting:
		return findSetting(g.Key).cost
	case g.bundle == string(report.GrantGnuPG) && g.Kind == report.GrantSocket:
		return gnupgCost
	case g.Kind == report.GrantHost && strings.Split(g.Target, ":")[0] == "*":
		return "commands can now send anything they can read to any host"
	case g.Kind == report.GrantWrite && policy.Within(s.Home, fspath.Real(g.Target)):
		return "that covers your whole home folder, where many files can start programs outside the sandbox"
	case g.Kind == report.GrantSocket && len(waysOut) > 0:
		return waysOut[0]
	case g.Kind != report.GrantHost && strings.ContainsAny(g.Target, "*?"):
		return "a remembered path is never a pattern; patterns go in a settings file"
	}
	return ""
}

// listed returns the grants in c.
func listed(c state.Choices) []Grant {
	var grants []Grant
	for _, kind := range [...]report.GrantKind{report.GrantHost, report.GrantWrite, report.GrantRead, report.GrantSocket} {
		for _, target := range *targets(&c, kind) {
			grants = append(grants, Grant{Kind: kind, Target: target})
		}
	}
	for _, setting := range c.Settings {
		grants = append(grants, Grant{Kind: report.GrantSetting, Key: setting.Key, Target: setting.Value})
	}
	return grants
}

func targets(c *state.Choices, kind report.GrantKind) *[]string {
	return map[report.GrantKind]*[]string{
		report.GrantHost: &c.Hosts, report.GrantWrite: &c.Write, report.GrantRead: &c.Read, report.GrantSocket: &c.Sockets,
	}[kind]
}

// setIn adds g to c or takes it out.
func (g Grant) setIn(c *state.Choices, present bool) {
	if g.Kind == report.GrantSetting {
		setMember(&c.Settings, state.Setting{Key: g.Key, Value: g.Target}, present)
	} else {
		setMember(targets(c, g.Kind), g.Target, present)
	}
}

func setMember[T comparable](list *[]T, member T, present bool) {
	if !present {
		*list = slices.DeleteFunc(*list, func(other T) bool { return other == member })
	} else if !slices.Contains(*list, member) {
		*list = append(*list, member)
	}
}

func (g Grant) entry(event state.Event, store state.Store) state.Entry {
	e := state.Entry{Event: event, Kind: report.Kind(g.Kind), Target: g.Target}
	switch g.Kind {
	case report.GrantHost:
		e.Kind = report.KindConnect
	case report.GrantSetting:
		e.Target = strings.TrimSpace(g.Key + " " + g.Target)
	}
	if store.Folder == "" || store.Inherited() {
		e.Rule = "in " + store.String()
	}
	return e
}

func record(s project.Dirs, entries []state.Entry) error {
	if err := state.NewLog(s).Add(entries...); err != nil {
		return fmt.Errorf("the change is made, but not logged: %w", err)
	}
	return nil
}
