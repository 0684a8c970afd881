package settings

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
)

// readAs reads a value that is not in a settings file as the key called name,
// and reports it under label.
func (r *reader) readAs(keys []key, name, label string, n *jsonc.Node) error {
	found, _ := find(keys, name)
	k := *found
	k.name = label
	return r.value(n, k)
}

func readFlags(s project.Site, f Flags) (*layer, error) {
	r := &reader{layer: layer{place: place{scope: policy.ScopeFlag, anchor: f.Dir}}, site: s}
	for _, flag := range [...]struct {
		name, key string
		values    []string
	}{
		{"--allow-write", "filesystem.allowWrite", f.AllowWrite},
		{"--deny-write", "filesystem.denyWrite", f.DenyWrite},
		{"--allow-read", "filesystem.allowRead", f.AllowRead},
		{"--deny-read", "filesystem.denyRead", f.DenyRead},
		{"--allow-host", "network.allowedDomains", f.AllowHosts},
		{"--env", "passEnv", f.PassEnv},
	} {
		if len(flag.values) == 0 {
			continue
		}
		values := &jsonc.Node{Kind: jsonc.List}
		for _, value := range flag.values {
			values.Items = append(values.Items, &jsonc.Node{Kind: jsonc.String, Text: value})
		}
		if err := r.readAs(sandboxKeys(), flag.key, flag.name, values); err != nil {
			return nil, err
		}
	}
	if f.Engine == "" {
		return &r.layer, nil
	}
	return &r.layer, r.readAs(engineKeys(), "engine", "--engine", &jsonc.Node{Kind: jsonc.String, Text: f.Engine})
}

// readChoices reads the stored text again, to learn the line of each choice.
func readChoices(s project.Site, stored []byte) (*layer, error) {
	r := &reader{layer: layer{place: place{path: state.ChoicesFile(s), scope: policy.ScopeRemembered}}, site: s}
	root, fault := jsonc.Parse(stored)
	if fault != nil {
		return nil, r.fail(&jsonc.Node{Line: fault.Line}, "%s", fault.Cause)
	}
	r.key = key{name: "allow host"}
	if err := each(allowHost)(r, root.Get("hosts")); err != nil {
		return nil, err
	}
	for _, kind := range [...]struct{ member, label string }{{"write", "allow write"}, {"read", "allow read"}, {"sockets", "allow socket"}} {
		r.key = key{name: kind.label}
		if err := each(func(r *reader, n *jsonc.Node) error { return r.rememberedPath(n, kind.member) })(r, root.Get(kind.member)); err != nil {
			return nil, err
		}
	}
	if n := root.Get("allowUnsandboxedCommands"); n != nil {
		if err := r.readAs(commandKeys(), n.Name, n.Name, n); err != nil {
			return nil, err
		}
	}
	if n := root.Get("mode"); n != nil {
		return &r.layer, r.rememberedMode(n)
	}
	return &r.layer, nil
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
	r.key = key{name: "mode"}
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
