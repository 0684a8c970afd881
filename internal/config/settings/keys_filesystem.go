package settings

import (
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func filesystemKeys() []key {
	paths := listOf(either(text(), object(required("path", text()), optional("literal", boolean()))))
	path, access := required("path", oneOrMany(text())), optional("access", oneOf("write"))
	return []key{{
		name: "filesystem.allowWrite", shape: paths, grants: true,
		doc: "Paths and patterns that commands may write, besides the project.", read: pathList(allowWrite),
	}, {
		name: "filesystem.denyWrite", shape: paths,
		doc: "Paths and patterns that commands may not write, whatever allows them.", read: pathList(denyWrite),
	}, {
		name: "filesystem.denyRead", shape: paths,
		doc: "Paths and patterns that commands may neither read nor write.", read: pathList(denyRead),
	}, {
		name: "filesystem.allowRead", shape: paths, grants: true,
		doc: "Paths and patterns inside denyRead, or credential stores, that commands may read.", read: pathList(allowRead),
	}, {
		name: "filesystem.allow", shape: listOf(either(text(), object(path))), grants: true,
		doc: "The same as allowWrite.", read: pathList(allowWrite),
	}, {
		name: "filesystem.deny", shape: listOf(either(text(), object(path, access))),
		doc: `Paths that commands may neither read nor write; with access "write", only not write.`, read: each(readClosed),
	}, {
		name:  "filesystem.ask",
		shape: listOf(either(text(), object(path, access, optional("reason", text()), optional("yesLasts", oneOf("session"))))),
		doc:   "The same as deny: deadbolt never asks about a path.", read: each(readClosed),
	}, {
		name: "filesystem.allowManagedReadPathsOnly", shape: boolean(), who: managedOnly,
		doc:  "Only managed settings can reopen a hidden path.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.onlyManagedRead }, never),
	}, {
		name: "filesystem.disabled", shape: boolean(), who: notProject, topic: topicFiles,
		doc:  "Every path is writable, and the user's path denials are dropped. Protected names and credential stores stay closed.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.noFileRules }, whenTrue),
	}, {
		name: "filesystem.default", shape: oneOf("deny", "allow"), who: notProject, topic: topicFiles,
		doc: `"allow" makes every path writable that no rule closes.`,
		read: func(r *reader, n *jsonc.Node) error {
			set(r, n, n.Text == "allow", func(d *draft) *policy.Setting[bool] { return &d.writeAnywhere }, whenTrue)
			return nil
		},
	}, {
		name: "filesystem.allowGitConfig", shape: boolean(),
		doc:  "Commands may make any change to the project's .git/config, and so run code on the host.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.gitConfig }, whenTrue),
	}, {
		name: "filesystem.guard", shape: boolean(),
		doc:  "Linux: false protects names by mounts alone, without checking each write.",
		read: inverse(func(d *draft) *policy.Setting[bool] { return &d.Engine.NoGuard }, whenTrue),
	}, {
		name: "filesystem.layers", shape: boolean(),
		doc:  "Linux: false gives tools an empty private cache, in the place of a private layer on your own.",
		read: inverse(func(d *draft) *policy.Setting[bool] { return &d.Engine.NoLayers }, whenTrue),
	}, {
		name: "filesystem.privateTmp", shape: boolean(),
		doc:  "Linux: the private temp folder is also /tmp.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.Engine.PrivateTmp }, whenFalse),
	}}
}

// list names one of the policy's lists of paths.
type list uint8

const (
	allowWrite list = iota
	allowRead
	denyWrite
	denyRead
	sealRead // denyRead that no allowWrite reopens
	denyBoth // sealRead and denyWrite
)

func (l list) denies() bool { return l >= denyWrite }

func pathList(l list) readFunc {
	return each(func(r *reader, n *jsonc.Node) error { return r.pathEntry(n, l) })
}

func readClosed(r *reader, n *jsonc.Node) error {
	if n.Get("access") != nil {
		return r.pathEntry(n, denyWrite)
	}
	return r.pathEntry(n, denyBoth)
}

// pathEntry reads a string, or an object with one path or several.
func (r *reader) pathEntry(entry *jsonc.Node, l list) error {
	how, paths := r.spelling(l), entry
	if entry.Kind == jsonc.Object {
		how.literal, paths = entry.Get("literal").True(), entry.Get("path")
	}
	for _, n := range paths.Each() {
		rules, err := r.pathRules(n, how)
		if err != nil {
			return err
		}
		first := len(r.changes)
		r.addPaths(n, l, rules)
		r.readAbsolute(n, l, how, first)
	}
	return nil
}

func (r *reader) addPaths(n *jsonc.Node, l list, rules []policy.PathRule) {
	for _, rule := range rules {
		switch l {
		case allowWrite:
			r.loosen(n, r.granted(rule), func(d *draft) { d.Files.AllowWrite = append(d.Files.AllowWrite, rule) }).writes = true
		case allowRead:
			r.loosen(n, r.granted(rule), func(d *draft) { d.Files.AllowRead = append(d.Files.AllowRead, rule) }).topic = topicRead
		case denyWrite:
			r.tighten(n, rule.String(), func(d *draft) { d.Files.DenyWrite = append(d.Files.DenyWrite, rule) })
		case denyRead, sealRead, denyBoth:
			rule.Final = l != denyRead
			r.tighten(n, rule.String(), func(d *draft) {
				d.Files.DenyRead = append(d.Files.DenyRead, rule)
				if l == denyBoth {
					d.Files.DenyWrite = append(d.Files.DenyWrite, rule)
				}
			})
		}
		c := &r.changes[len(r.changes)-1]
		c.path, c.reveals, c.hides = &rule, l == allowRead, l >= denyRead
	}
}

// granted describes a path grant. For a project it shows where links lead, so
// that the user trusts the real place and a changed link asks again.
func (r *reader) granted(rule policy.PathRule) string {
	if r.scope == policy.ScopeProject && filepath.IsAbs(rule.Base) {
		if real := fspath.Real(rule.Base); real != rule.Base {
			return rule.String() + " (leads to " + real + ")"
		}
	}
	return rule.String()
}
