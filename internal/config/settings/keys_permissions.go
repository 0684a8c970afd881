package settings

import (
	"slices"
	"strings"
	"unicode"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func permissionKeys() []key {
	return []key{{
		name: "permissions.allow", shape: listOf(text()), grants: true,
		doc:  "Rules that spare a prompt. Edit(path) also makes the path writable, and WebFetch(domain:host) the host reachable.",
		read: each(allowRule),
	}, {
		name: "permissions.ask", shape: listOf(text()),
		doc: "Rules that always prompt.", read: each(askRule),
	}, {
		name: "permissions.deny", shape: listOf(text()),
		doc: "Rules that refuse. Read(path), Edit(path) and WebFetch(domain:host) also bind the sandbox.", read: each(denyRule),
	}, {
		name: "permissions.additionalDirectories", shape: listOf(text()), grants: true,
		doc: "More working folders, which commands may write. These are ordinary paths.",
		read: each(func(r *reader, n *jsonc.Node) error {
			_, base, rest, err := r.splitPrefix(n)
			if err != nil {
				return err
			}
			if base == "" {
				base = r.dirs.Project
			}
			rules, err := r.rulesUnder(n, []string{base}, rest, true)
			r.addPaths(n, allowWrite, rules)
			return err
		}),
	}, {
		name: "permissions.defaultMode", shape: oneOf(append(defaultModes(), "manual")...), topic: topicPrompts,
		doc: "What happens to a command that no rule decides.", read: readDefaultMode,
	}, {
		name: "permissions.disableBypassPermissionsMode", shape: oneOf("disable"),
		doc: `The defaultMode "bypassPermissions" counts as "default".`,
		read: func(r *reader, n *jsonc.Node) error {
			r.tighten(n, n.Text, func(d *draft) { d.noBypass = true })
			return nil
		},
	}, {
		name: "permissions.blockReadsOutsideWorkingDirectories", shape: boolean(),
		doc:  "Unsupported, and stops the run: use denyRead and allowRead.",
		read: refuse(`list what to hide in sandbox.filesystem, such as "denyRead": ["~"] with "allowRead" for the project`),
	}}
}

// managedRulesKey stands at the top level, beside "permissions".
func managedRulesKey() key {
	return key{
		name: "allowManagedPermissionRulesOnly", shape: boolean(), who: managedOnly,
		doc:  "Only managed permissions.allow rules count.",
		read: flag(func(d *draft) *policy.Setting[bool] { return &d.onlyManagedRules }, never),
	}
}

// defaultModes lists the modes, strictest first.
func defaultModes() []string {
	return []string{"plan", "dontAsk", "default", "acceptEdits", "auto", "bypassPermissions"}
}

func readDefaultMode(r *reader, n *jsonc.Node) error {
	mode := n.Text
	if mode == "manual" {
		mode = "default"
	}
	set(r, n, mode, func(d *draft) *policy.Setting[string] { return &d.Commands.DefaultMode }, func(value, old string) bool {
		if old == "" {
			old = "default"
		}
		return slices.Index(defaultModes(), value) > slices.Index(defaultModes(), old)
	})
	return nil
}

// permissionRule is "Tool" or "Tool(specifier)".
type permissionRule struct {
	entry           policy.Entry
	tool, specifier string
}

// permissionRule fails for text that would match nothing although it was
// meant to.
func (r *reader) permissionRule(n *jsonc.Node) (permissionRule, error) {
	rule := permissionRule{entry: policy.Entry{Value: typed(n.Text), Source: r.source(n)}}
	if strings.HasPrefix(rule.entry.Value, "Read(") || strings.HasPrefix(rule.entry.Value, "Edit(") {
		rule.entry.Value = trim(n.Text) // a file's name can hold any character
	}
	tool, rest, open := strings.Cut(rule.entry.Value, "(")
	specifier, closed := strings.CutSuffix(rest, ")")
	rule.tool, rule.specifier = tool, strings.TrimSpace(specifier)
	if tool == "" || open != closed || strings.ContainsAny(tool, " \t)") {
		return rule, r.fail(n, "%q is not a rule; write Tool or Tool(specifier)", n.Text)
	}
	for _, known := range [...]string{"Bash", "Read", "Edit", "WebFetch"} {
		if tool != known && strings.EqualFold(tool, known) {
			return rule, r.fail(n, "%q: did you mean %s?", n.Text, known)
		}
	}
	return rule, nil
}

// host returns the node for the host of a WebFetch(domain:…) rule, or nil.
func (p permissionRule) host() *jsonc.Node {
	if host, ok := strings.CutPrefix(p.specifier, "domain:"); ok && p.tool == "WebFetch" {
		return &jsonc.Node{Line: p.entry.Source.Line, Text: host}
	}
	return nil
}

// allowRule only warns about a faulty rule: Claude Code appends to this list by
// itself, and leaving one out weakens nothing.
func allowRule(r *reader, n *jsonc.Node) error {
	rule, err := r.permissionRule(n)
	if err == nil {
		err = r.allow(n, rule)
	}
	return r.skip(n, err, "rule")
}

func (r *reader) allow(n *jsonc.Node, rule permissionRule) error {
	first := len(r.changes)
	keep := func(d *draft) { d.Commands.Allow = append(d.Commands.Allow, rule.entry) }
	switch {
	case rule.host() != nil:
		if err := allowHost(r, rule.host()); err != nil {
			return err
		}
		r.label(first, "host")
	case rule.tool == "Edit" && rule.specifier != "":
		rules, err := r.toolPaths(n, rule.specifier, false)
		if err != nil {
			return err
		}
		r.addPaths(n, allowWrite, slices.DeleteFunc(slices.Clone(rules), r.writableAnyway))
		r.label(first, "write")
		r.loosen(n, rule.entry.Value, func(d *draft) {
			keep(d)
			d.Commands.Editable = append(d.Commands.Editable, rules...)
		}).topic = topicRules
	case rule.tool == "Bash" || rule.tool == "Edit" || rule.tool == "Read":
		r.loosen(n, rule.entry.Value, keep).topic = topicRules
	}
	for i := first; i < len(r.changes); i++ {
		r.changes[i].permission = true
	}
	return nil
}

// writableAnyway is for an Edit rule inside the project. As a grant it could
// only lift a protection or make a missing folder, and neither is what it is for.
func (r *reader) writableAnyway(rule policy.PathRule) bool {
	return policy.Within(rule.Base, r.dirs.Project) && !policy.Within(r.dirs.Home, r.dirs.Project)
}

// label puts a word before the values added since first, which the key alone
// does not explain.
func (r *reader) label(first int, word string) {
	for i := first; i < len(r.changes); i++ {
		r.changes[i].value = word + " " + r.changes[i].value
	}
}

func askRule(r *reader, n *jsonc.Node) error {
	rule, err := r.permissionRule(n)
	if err != nil {
		return r.faultyRestriction(n, err)
	}
	r.tighten(n, rule.entry.Value, func(d *draft) { d.Commands.Ask = append(d.Commands.Ask, rule.entry) })
	return nil
}

// faultyRestriction deals with an ask or deny rule that cannot be read. It stops
// only the runs that it was meant to restrict.
func (r *reader) faultyRestriction(n *jsonc.Node, fault error) error {
	switch tool := toolMeant(n.Text); {
	case tool == "bash":
		c := r.add(n, summary(n), nil)
		c.note, c.topic, c.fault = "not a rule", topicRules, fault
		return nil
	case r.key.name == "permissions.deny" && slices.Contains([]string{"read", "edit", "webfetch"}, tool):
		return fault
	}
	return r.skip(n, fault, "rule")
}

// toolMeant returns the first word of a rule, in lower case.
func toolMeant(rule string) string {
	words := strings.FieldsFunc(rule, func(c rune) bool { return !unicode.IsLetter(c) })
	if len(words) == 0 || strings.ContainsAny(strings.TrimSpace(rule)[:1], "#/") { // a remark
		return ""
	}
	return strings.ToLower(words[0])
}

// namesParameter reports whether a specifier has the form "parameter:value", by
// which a rule matches one input of a tool. A misspelt "domain:" does not count.
func namesParameter(specifier string) bool {
	name, value, ok := strings.Cut(specifier, ":")
	hostAndPort := strings.Trim(value, "0123456789") == ""
	return ok && isName(name) && !hostAndPort && !strings.HasPrefix(value, "//") && distance(normal(name), "domain", 2) > 2
}

func denyRule(r *reader, n *jsonc.Node) error {
	rule, err := r.permissionRule(n)
	if err != nil {
		return r.faultyRestriction(n, err)
	}
	r.tighten(n, rule.entry.Value, func(d *draft) { d.Commands.Deny = append(d.Commands.Deny, rule.entry) })
	first := len(r.changes)
	switch {
	case rule.host() != nil:
		err = denyHost(r, rule.host())
		r.label(first, "host")
		return err
	case rule.specifier == "":
	case rule.tool == "WebFetch" && namesParameter(rule.specifier):
		r.changes[first-1].note = "is about the agent's own tool, and closes no host"
	case rule.tool == "WebFetch" && rule.specifier != "*":
		return r.fail(n, "%q: write WebFetch(domain:HOST)", n.Text)
	case rule.tool == "Write":
		r.changes[first-1].note = "closes no path, here or in Claude Code; write Edit(…)"
	case rule.tool != "Read" && rule.tool != "Edit":
	case isWindowsPath(rule.specifier):
		r.warn(n, `"`+rule.specifier+`" is a Windows path, and closes nothing here; under WSL write it as //mnt/c/…`)
	case rule.specifier[0] == '!':
		r.warn(n, "an exception (!) does not reach the sandbox, so the path stays closed")
	default:
		rules, err := r.toolPaths(n, rule.specifier, true)
		if rule.tool == "Read" {
			r.addPaths(n, sealRead, rules)
			r.label(first, "read")
		} else {
			r.addPaths(n, denyWrite, rules)
			r.label(first, "write")
		}
		return err
	}
	return nil
}

// toolPaths reads the gitignore-style pattern of a Read or Edit rule.
func (r *reader) toolPaths(at *jsonc.Node, pattern string, deny bool) ([]policy.PathRule, error) {
	n := &jsonc.Node{Line: at.Line, Text: pattern}
	entry, base, rest, err := r.splitPrefix(n)
	if err != nil {
		return nil, err
	}
	bases := []string{base}
	switch names := segments(rest); {
	case singleSlash(entry):
		bases[0] = r.anchor
		if deny && r.looksAbsolute(names) {
			bases = append(bases, "/")
		}
	case base != "":
	case entry[0] == '!':
		return nil, r.fail(n, "%q: an exception (!) does not reach the sandbox", pattern)
	default:
		bases[0] = r.dirs.Project
		bare := !strings.Contains(strings.TrimSuffix(entry, "/"), "/")
		oneName := len(names) == 1 && names[0] != ".."
		unanchoredDenial := deny && !strings.HasPrefix(entry, "./")
		if atAnyDepth := bare || unanchoredDenial; oneName && atAnyDepth {
			rest = "**/" + rest
		}
	}
	rules, err := r.rulesUnder(n, bases, rest, false)
	if !deny && singleSlash(entry) && r.besideConfiguration() {
		rules = r.withoutAnchor(at, rules)
	}
	return rules, err
}

// looksAbsolute reports whether a denial "/x" should also cover the absolute
// path, for which it is often written by mistake. In a project, "/lib" and
// "/bin" are its own folders, and hiding the system's would break every command.
func (r *reader) looksAbsolute(names []string) bool {
	literal := slices.IndexFunc(names, isGlob)
	if literal < 0 {
		literal = len(names)
	}
	enough := 1
	if r.scope == policy.ScopeProject {
		enough = 2
	}
	return r.anchor != "/" && literal >= enough
}
