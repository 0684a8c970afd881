package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
)

// document reads a file in Claude Code's shape, most of which is not ours.
func (r *reader) document(root *jsonc.Node) error {
	seen := map[string]int{}
	for _, member := range root.Items {
		r.key = key{name: member.Name}
		var err error
		switch member.Name {
		case "sandbox":
			err = r.section(member, "", sandboxKeys())
		case "permissions":
			err = r.section(member, "permissions.", permissionKeys())
		case "allowManagedPermissionRulesOnly":
			err = r.value(member, managedRulesKey())
		default:
			if err := r.stray(member); err != nil {
				return err
			}
			continue
		}
		if err == nil {
			r.key = key{}
			err = r.once(member, seen)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stray deals with a top-level key that was plainly meant for deadbolt, since
// passing over it would drop its rules in silence.
func (r *reader) stray(n *jsonc.Node) error {
	resembles := func(section string) bool { return n.Kind == jsonc.Object && distance(normal(n.Name), section, 1) <= 1 }
	switch {
	case resembles("sandbox"):
		return r.misplaced(n, "", sandboxKeys(), `unknown key; did you mean "sandbox"?`)
	case resembles("permissions"):
		return r.misplaced(n, "permissions", permissionKeys(), `unknown key; did you mean "permissions"?`)
	case strings.HasPrefix(n.Name, "sandbox."), strings.HasPrefix(n.Name, "permissions."):
		return r.dotted(n)
	case n.Kind != jsonc.Object, !slices.Contains([]string{"filesystem", "network", "credentials"}, n.Name):
		return nil
	}
	keys := sandboxKeys()
	for _, k := range keys {
		if name, ok := strings.CutPrefix(k.name, n.Name+"."); ok && n.Get(name) != nil {
			return r.misplaced(n, n.Name, keys, `belongs inside "sandbox"; a file in srt's format is run with: deadbolt srt -s FILE`)
		}
	}
	return nil
}

func (r *reader) once(member *jsonc.Node, seen map[string]int) error {
	if line, again := seen[member.Name]; again {
		return r.fail(member, "duplicate key %q, first given on line %d", member.Name, line)
	}
	seen[member.Name] = member.Line
	return nil
}

// section reads an object whose members are the keys that start with prefix.
func (r *reader) section(n *jsonc.Node, prefix string, keys []key) error {
	if n.Kind != jsonc.Object && n.Kind != jsonc.Null {
		return r.fail(n, "must be an object, not %s", n.Kind)
	}
	seen := map[string]int{}
	for i, member := range n.Items {
		name := prefix + member.Name
		r.key = key{name: name}
		k, isSection := find(keys, name)
		if k != nil && !isSection && r.shared && supersededGrant(member, n.Items[i+1:], k) {
			r.warn(member, "ignored, since the same key is given again below")
			continue
		}
		if err := r.once(member, seen); err != nil {
			return err
		}
		var err error
		switch {
		case k == nil:
			err = r.unknown(member, prefix, keys)
		case strings.Contains(member.Name, "."):
			err = r.misplaced(member, name, keys, "write a dotted name as nested objects")
		case isSection:
			err = r.section(member, name+".", keys)
		default:
			err = r.value(member, *k)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// find returns the key called name, or the first key inside the section called name.
func find(keys []key, name string) (k *key, isSection bool) {
	for i := range keys {
		rest, ok := strings.CutPrefix(keys[i].name, name)
		if wholeName := rest == "" || rest[0] == '.'; ok && wholeName {
			return &keys[i], rest != ""
		}
	}
	return nil, false
}

func (r *reader) value(n *jsonc.Node, k key) error {
	if n.Kind == jsonc.Null {
		return nil
	}
	r.key = k
	if r.skipsFaultyGrants() {
		if n = r.wellFormed(n, k.shape); n == nil {
			return nil
		}
	} else if err := r.check(n, k.shape); err != nil {
		return err
	}
	return k.read(r, n)
}

func (r *reader) unknown(n *jsonc.Node, prefix string, keys []key) error {
	claudeSection := n.Name == "sandbox" || n.Name == "permissions"
	switch {
	case isRemark(n.Name):
		return nil
	case r.srt && prefix == "" && claudeSection:
		return r.fail(n, "srt's format has no such section; a file in Claude Code's format is run with: deadbolt run --settings FILE")
	case prefix == "" && n.Name == "permissions":
		return r.misplaced(n, n.Name, permissionKeys(), `belongs beside "sandbox", not inside it`)
	case prefix == "permissions." && n.Name == "sandbox":
		return r.misplaced(n, "", sandboxKeys(), `belongs beside "permissions", not inside it`)
	}
	if meant := suggest(n.Name, prefix, keys); meant != "" {
		shown := strings.TrimPrefix(meant, prefix)
		if prefix != "" && shown == meant {
			shown = "sandbox." + meant // it is not in this section
		}
		return r.misplaced(n, meant, keys, fmt.Sprintf("unknown key; did you mean %q?", shown))
	}
	if prefix == "permissions." {
		// Claude Code has many keys here that concern its own tools.
		r.ignore(n, "not a key that deadbolt uses")
		return nil
	}
	r.warn(n, "unknown key, ignored")
	r.ignore(n, "unknown key")
	return nil
}

// isRemark recognises the ways to put a comment in strict JSON.
func isRemark(name string) bool {
	return name == "$schema" || strings.HasPrefix(name, "//") || strings.HasPrefix(strings.TrimLeft(name, "_$"), "comment")
}
