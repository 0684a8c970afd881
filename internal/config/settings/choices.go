package settings

import (
	"bytes"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
)

// remembered is the stores of choices that apply, with the project's own last.
type remembered []state.Snapshot

func readStores(stores []state.Store) (remembered, error) {
	all := make(remembered, len(stores))
	for i, store := range stores {
		var err error
		if all[i], err = store.Read(); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (all remembered) equal(other remembered) bool {
	return slices.EqualFunc(all, other, func(a, b state.Snapshot) bool { return bytes.Equal(a.Text, b.Text) })
}

func (all remembered) own() state.Choices { return all[len(all)-1].Choices }

// global returns the choices for every project.
func (all remembered) global() state.Choices {
	if i := slices.IndexFunc(all, func(s state.Snapshot) bool { return s.Folder == "" }); i >= 0 {
		return all[i].Choices
	}
	return state.Choices{}
}

// inherited returns the main checkout's choices, unless that is the project.
func (all remembered) inherited() state.Snapshot {
	if i := slices.IndexFunc(all, state.Snapshot.Inherited); i >= 0 {
		return all[i]
	}
	return state.Snapshot{}
}

func (all remembered) layers(s project.Dirs) ([]*layer, error) {
	var layers []*layer
	for _, stored := range all {
		if stored.Text == nil {
			continue
		}
		l, err := readChoices(s, stored)
		if err != nil {
			return nil, err
		}
		layers = append(layers, l)
	}
	return layers, nil
}

// readChoices reads the stored text again, to learn the line of each choice.
func readChoices(s project.Dirs, stored state.Snapshot) (*layer, error) {
	r := &reader{layer: layer{place: place{path: stored.File(), scope: policy.ScopeRemembered}}, dirs: s}
	root, fault := jsonc.Parse(stored.Text)
	if fault != nil {
		return nil, r.fail(&jsonc.Node{Line: fault.Line}, "%s", fault.Cause)
	}
	path := func(member string) readFunc {
		return each(func(r *reader, n *jsonc.Node) error { return r.rememberedPath(n, member) })
	}
	for _, member := range [...]struct {
		name, label string
		read        readFunc
		shared      bool // with the rest of the repository
	}{
		{"hosts", "allow host", each(allowHost), true},
		{"write", "allow write", path("write"), false},
		{"read", "allow read", path("read"), true},
		{"sockets", "allow socket", path("sockets"), true},
		{"settings", "allow setting", each((*reader).rememberedSetting), true},
		{"allowUnsandboxedCommands", "", func(r *reader, n *jsonc.Node) error { return r.readAs(commandKeys(), n.Name, n.Name, n) }, false},
		{"mode", "mode", (*reader).rememberedMode, false},
	} {
		n := root.Get(member.name)
		if n == nil || stored.Inherited() && !member.shared {
			continue
		}
		r.key = key{name: member.label}
		if err := member.read(r, n); err != nil {
			return nil, err
		}
	}
	return &r.layer, nil
}

// rememberedSetting reads a state.Setting as a settings file's key.
func (r *reader) rememberedSetting(n *jsonc.Node) error {
	name := n.Get("key").Value()
	// In a file these are members of a value, and not keys.
	authorities := key{name: "network.tlsTerminate.extraCaCertPaths", shape: listOf(text()), read: each(readExtraAuthority)}
	exclusions := key{name: "network.tlsTerminate.excludeDomains", shape: listOf(text()), read: each(readExclusion)}
	k, isSection := find(append(sandboxKeys(), authorities, exclusions), name)
	if k == nil || isSection {
		r.key = key{name: name}
		r.warn(n, "not a setting that this deadbolt knows, ignored")
		return nil
	}
	value := &jsonc.Node{Kind: jsonc.Bool, Line: n.Line, Text: "true"}
	if entry := n.Get("value"); entry != nil {
		value = &jsonc.Node{Kind: jsonc.List, Line: n.Line, Items: []*jsonc.Node{entry}}
	}
	return r.value(value, *k)
}

func (r *reader) rememberedPath(n *jsonc.Node, member string) error {
	rule := policy.PathRule{Base: n.Text, Source: r.source(n)}
	abstract := member == "sockets" && len(n.Text) > 1 && n.Text[0] == '@'
	switch {
	case !abstract && absolute(n.Text, "/") != n.Text:
		return r.fail(n, "%q is not a clean absolute path", n.Text)
	case member == "write":
		r.addPaths(n, allowWrite, []policy.PathRule{rule})
	case member == "read":
		r.addPaths(n, allowRead, []policy.PathRule{rule})
	default:
		r.addSocket(n, rule)
	}
	return nil
}

func (r *reader) rememberedMode(n *jsonc.Node) error {
	if err := r.check(n, oneOf(policy.ModeAutoAllow.String(), policy.ModeRegular.String(), policy.ModeOff.String())); err != nil {
		return err
	}
	source := r.source(n)
	r.add(n, n.Text, func(d *draft) {
		d.off = policy.Setting[bool]{Value: n.Text == policy.ModeOff.String(), Source: source}
		if !d.off.Value {
			d.regular = policy.Setting[bool]{Value: n.Text == policy.ModeRegular.String(), Source: source}
		}
	})
	return nil
}
