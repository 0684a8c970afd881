package settings

import (
	"strconv"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// readAs reads a value that is not in a settings file as the key called name,
// and reports it under label.
func (r *reader) readAs(keys []key, name, label string, n *jsonc.Node) error {
	found, _ := find(keys, name)
	k := *found
	k.name = label
	return r.value(n, k)
}

func readFlags(s project.Dirs, f Flags) (*layer, error) {
	r := &reader{layer: layer{place: place{scope: policy.ScopeFlag, anchor: f.Dir}}, dirs: s}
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
	for _, flag := range [...]struct {
		name, key string
		value     jsonc.Node
		given     bool
	}{
		{"--engine", "engine", jsonc.Node{Kind: jsonc.String, Text: f.Engine}, f.Engine != ""},
		{"--memory", "resources.memory", jsonc.Node{Kind: jsonc.String, Text: f.Memory}, f.Memory != ""},
		{"--processes", "resources.processes", jsonc.Node{Kind: jsonc.Number, Text: strconv.Itoa(f.Processes)}, f.Processes != 0},
	} {
		if !flag.given {
			continue
		}
		if err := r.readAs(sandboxKeys(), flag.key, flag.name, &flag.value); err != nil {
			return nil, err
		}
	}
	return &r.layer, nil
}
