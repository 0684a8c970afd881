// Package allow adds and removes the grants that are remembered for a project.
package allow

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Kind is what a grant allows, as typed on the command line.
type Kind string

// The kinds.
const (
	Host   Kind = "host"
	Write  Kind = "write"
	Read   Kind = "read"
	Socket Kind = "socket"
)

// Grant allows one target, which is in the form in which it is stored.
type Grant struct {
	Kind   Kind
	Target string
}

func (g Grant) String() string { return string(g.Kind) + " " + report.Quote(g.Target) }

// Parse reads a target as typed in the project's folder. Links stay as they are.
func Parse(s project.Site, kind Kind, target string) (Grant, error) {
	switch {
	case kind == Host:
		rule, err := policy.ParseHostRule(target)
		return Grant{kind, rule.String()}, err
	case kind != Write && kind != Read && kind != Socket:
		return Grant{}, fmt.Errorf("%q is not host, write, read or socket", kind)
	case target == "":
		return Grant{}, fmt.Errorf("the path after %s is empty", kind)
	case kind != Socket || len(target) < 2 || target[0] != '@':
		target = filepath.Clean(fspath.Absolute(target, s.Project, s.Home))
	}
	if !utf8.ValidString(target) {
		return Grant{}, fmt.Errorf("%q is not valid UTF-8, and cannot be stored; name a folder above it", target)
	}
	return Grant{kind, target}, nil
}

// resolved returns g as it is stored, and the links on the way to its target.
// A path to read or write is stored without links, so that a run can tell if a
// command, in whichever project, has put one there since. A socket keeps its
// name: an agent's link is aimed anew at each login.
func (g Grant) resolved() (stored Grant, links []string) {
	if g.Kind == Host || g.Target[0] == '@' {
		return g, nil
	}
	var paths fspath.Resolver
	real, links := paths.Resolve(g.Target)
	if g.Kind != Socket {
		g.Target = real
	}
	return g, links
}

// Caution says what is unusually wide about g, if anything.
func (g Grant) Caution(s project.Site) string {
	waysOut := policy.Network{UnixSockets: []policy.PathRule{{Base: g.Target}}}.WaysOut()
	switch {
	case g.Kind == Host && strings.Split(g.Target, ":")[0] == "*":
		return "commands can now send anything they can read to any host"
	case g.Kind == Write && policy.Within(s.Home, fspath.Real(g.Target)):
		return "that covers your whole home folder, where many files can start programs outside the sandbox"
	case g.Kind == Socket && len(waysOut) > 0:
		return waysOut[0]
	case g.Kind != Host && strings.ContainsAny(g.Target, "*?"):
		return "a remembered path is never a pattern; patterns go in a settings file"
	}
	return ""
}

func (k Kind) list(c *state.Choices) *[]string {
	return map[Kind]*[]string{Host: &c.Hosts, Write: &c.Write, Read: &c.Read, Socket: &c.Sockets}[k]
}

func (k Kind) logged() report.Kind {
	if k == Host {
		return report.KindConnect
	}
	return report.Kind(k)
}

func record(s project.Site, event state.Event, grants []Grant) error {
	entries := make([]state.Entry, len(grants))
	for i, g := range grants {
		entries[i] = state.Entry{Event: event, Kind: g.Kind.logged(), Target: g.Target}
	}
	if err := state.NewLog(s).Add(entries...); err != nil {
		return fmt.Errorf("the change is made, but not logged: %w", err)
	}
	return nil
}

// Remove forgets grants, or none if one of them is not remembered, and returns
// what it forgot. A host without a port stands for each of its ports too.
func Remove(s project.Site, grants []Grant) (removed []Grant, err error) {
	err = state.Update(s, func(c *state.Choices) error {
		for _, g := range grants {
			if !slices.ContainsFunc(*g.Kind.list(c), g.covers) {
				return fmt.Errorf("%s is not remembered for %s; deadbolt status shows where each rule comes from", g, s.Project)
			}
		}
		for _, g := range grants {
			*g.Kind.list(c) = slices.DeleteFunc(*g.Kind.list(c), func(target string) bool {
				if g.covers(target) {
					removed = append(removed, Grant{g.Kind, target})
				}
				return g.covers(target)
			})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return removed, record(s, state.EventRevoked, removed)
}

func (g Grant) covers(stored string) bool {
	real, _ := g.resolved()
	return stored == g.Target || stored == real.Target || g.Kind == Host && strings.HasPrefix(stored, g.Target+":")
}

// Forget withdraws the trust in the project's settings and, with all, returns
// the remembered grants that it forgot too.
func Forget(s project.Site, all bool) (removed []Grant, err error) {
	err = state.Update(s, func(c *state.Choices) error {
		c.Trusted, c.Declined = nil, append(c.Declined, c.Trusted...)
		if !all {
			return nil
		}
		for _, kind := range [...]Kind{Host, Write, Read, Socket} {
			for _, target := range *kind.list(c) {
				removed = append(removed, Grant{kind, target})
			}
			*kind.list(c) = nil
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return removed, record(s, state.EventRevoked, append([]Grant{{Target: "the trust in the project's settings"}}, removed...))
}
