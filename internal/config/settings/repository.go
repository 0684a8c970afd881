package settings

import (
	"path/filepath"
	"reflect"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
)

// What the user has trusted in a repository's main checkout counts in its
// subfolders and linked work trees too.

// trusts reports whether the user has accepted a grant of the project's settings.
func (m *merger) trusts(rule Rule) bool {
	if m.trusted[rule.identity()] || m.inherited[rule.identity()] {
		return true
	}
	// A linked work tree has its own copy of each committed file.
	in := m.result.inputs
	name, inTree := strings.CutPrefix(rule.Source.File, in.top+"/")
	rule.Source.File = filepath.Join(m.result.choices.inherited().Folder, name)
	return rule.Host != nil && inTree && m.inherited[rule.identity()]
}

// readTopHosts returns, for a subfolder, the host rules of the files at the top
// of its work tree. Those files are otherwise not this project's, so a fault in
// one only leaves its hosts out.
func readTopHosts(s project.Dirs, top string) []*layer {
	if top == s.Project {
		return nil
	}
	var changes []change
	for _, name := range [...]string{".claude/settings.json", ".deadbolt/settings.json"} {
		l, err := readPlace(s, place{path: filepath.Join(top, name), scope: policy.ScopeProject, anchor: top})
		if err != nil {
			return nil
		} else if l != nil {
			changes = append(changes, l.changes...)
		}
	}
	var kept []change
	for _, c := range changes {
		effect := newDraft(false)
		if c.apply != nil && c.absolute == nil {
			c.apply(effect)
		}
		switch {
		case c.fault != nil, !reflect.ValueOf(effect.Inspect).IsZero():
			return nil // a host may be safe only together with the rules for its requests
		case c.host != nil, len(effect.Network.Deny) > 0, len(effect.Network.DeniedAddresses) > 0:
			kept = append(kept, c)
		}
	}
	return []*layer{{place: place{scope: policy.ScopeProject}, changes: kept, borrowed: true}}
}

// lends reports whether a change of a borrowed layer counts here. Only the folder
// that the file belongs to asks for trust in it.
func (m *merger) lends(c *change) bool {
	return c.host == nil || m.trusts(Rule{Source: c.source, Value: c.value, Host: c.host})
}

func grantSet(grants []state.Grant) map[state.Grant]bool {
	set := make(map[state.Grant]bool, len(grants))
	for _, g := range grants {
		set[g] = true
	}
	return set
}
