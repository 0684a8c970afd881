package settings

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

const (
	maxPath = 4096
	// maxAlternatives bounds the combinations of {a,b} in one pattern, since
	// matching tries each of them.
	maxAlternatives = 256
	globChars       = `*?[{`
)

// slash says what a path with one leading slash means.
type slash uint8

const (
	slashAbsolute slash = iota
	slashAnchored       // relative to the settings file
	slashBoth           // Claude Code has meant both, and a denial must not miss
)

// spelling says how to read a path.
type spelling struct {
	slash   slash
	literal bool // never a pattern
	floats  bool // a pattern that starts with **/ holds in every writable folder
}

// ordinary is the spelling of a shell.
var ordinary = spelling{}

func (r *reader) spelling(l list) spelling {
	switch {
	case r.srt:
		return ordinary
	case r.path == "":
		return spelling{floats: l == denyWrite}
	case l.denies():
		return spelling{slash: slashBoth, floats: l == denyWrite}
	}
	return spelling{slash: slashAnchored}
}

// ordinaryPath reads a value that names one file, as a shell would.
func (r *reader) ordinaryPath(n *jsonc.Node) (string, error) {
	rules, err := r.pathRules(n, spelling{literal: true})
	if err != nil {
		return "", err
	}
	return rules[0].Base, nil
}

// pathRules returns a rule for each reading of a path or pattern.
func (r *reader) pathRules(n *jsonc.Node, how spelling) ([]policy.PathRule, error) {
	entry, base, rest, err := r.splitPrefix(n)
	if err != nil {
		return nil, err
	}
	bases := []string{base}
	switch {
	case base == "":
		bases[0] = r.anchor
	case !singleSlash(entry) || how.slash == slashAbsolute || r.anchor == "/":
	case how.slash == slashBoth:
		bases = []string{r.anchor, "/"}
	default:
		bases[0] = r.anchor
	}
	rules, err := r.rulesUnder(n, bases, rest, how.literal)
	anchored := base == "" || singleSlash(entry)
	switch {
	case err != nil:
	case how.floats && strings.HasPrefix(entry, "**/") && rules[0].Glob != "":
		rules[0].EveryRoot = true
	case !r.besideConfiguration():
	case how.slash == slashAnchored && anchored:
		rules = r.withoutAnchor(n, rules)
	case how.slash == slashBoth && base == "" && !namesExisting(rules[0]):
		r.warn(n, fmt.Sprintf(`"%s" is under %s, not the project; for every project, write Read(%[1]s) or Edit(%[1]s) in permissions.deny`, entry, r.anchor))
	}
	return rules, err
}

// besideConfiguration reports whether relative paths start in a folder of
// settings, which people mistake for the project.
func (r *reader) besideConfiguration() bool {
	return r.anchor != r.dirs.Project &&
		(r.scope == policy.ScopeUser || r.scope == policy.ScopeManaged || path.Base(r.anchor) == ".claude")
}

// withoutAnchor drops a relative grant of the folder of settings itself. It is
// meant for the project, and would lift the protection of ~/.claude, whose
// hooks and shell snapshots the host runs.
func (r *reader) withoutAnchor(n *jsonc.Node, rules []policy.PathRule) []policy.PathRule {
	return slices.DeleteFunc(rules, func(rule policy.PathRule) bool {
		if rule.Base != r.anchor || rule.Glob != "" {
			return false
		}
		why := "here it means " + r.anchor + ", not the project; if you want that folder, write its full path"
		r.warn(n, `"`+n.Text+`" is ignored: `+why)
		r.ignore(n, why)
		return true
	})
}

func singleSlash(entry string) bool {
	return strings.HasPrefix(entry, "/") && !strings.HasPrefix(entry, "//")
}

// splitPrefix returns the trimmed entry, the folder that its prefix names
// (empty if it has none) and what follows.
func (r *reader) splitPrefix(n *jsonc.Node) (entry, base, rest string, err error) {
	entry = n.Text
	if r.path != "" { // a shell passes exactly what was meant
		entry = trim(entry)
		r.warnIfMistyped(n, entry)
	}
	head, tail, _ := strings.Cut(entry, "/")
	switch {
	case entry == "":
		err = r.fail(n, "a path is empty")
	case len(entry) > maxPath || strings.ContainsAny(entry, "\x00\ufffd"):
		err = r.fail(n, "a path is too long, or holds a character that no path can")
	case head == "":
		return entry, "/", tail, nil
	case head == "~" || head == "$HOME" || head == "${HOME}":
		return entry, r.dirs.Home, tail, nil
	case head[0] == '~' && isName(head[1:]), strings.HasPrefix(head, `~\`):
		err = r.fail(n, "%q: only ~/ is expanded; write the full path, or ./%s for a file of that name", entry, entry)
	case isVariable(head):
		err = r.fail(n, "%q: only $HOME is expanded; write the full path, or ./%s for a file of that name", entry, entry)
	case isWindowsPath(head):
		err = r.fail(n, "%q is a Windows path; under WSL write it as //mnt/c/…", entry)
	}
	return entry, "", entry, err
}

func isWindowsPath(s string) bool { return len(s) > 2 && s[1:3] == `:\` }

func isName(s string) bool {
	return s != "" && strings.Trim(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz0123456789_-") == ""
}

// isVariable goes by upper case, since routes such as "$id" are real names.
func isVariable(head string) bool {
	if head[0] != '$' && head[0] != '%' {
		return false
	}
	name, _, _ := strings.Cut(head, `\`)
	name = strings.Trim(name, "$%{}")
	return isName(name) && name == strings.ToUpper(name)
}

func namesExisting(rule policy.PathRule) bool { return rule.Glob == "" && exists(rule.Base) }

func exists(p string) bool {
	_, err := fspath.Lstat(p)
	return !absent(err)
}

func (r *reader) rulesUnder(n *jsonc.Node, bases []string, rest string, literal bool) ([]policy.PathRule, error) {
	var rules []policy.PathRule
	for _, base := range bases {
		readings, fault := []policy.PathRule{{Base: path.Join(base, rest)}}, ""
		if !literal {
			readings, fault = splitGlob(base, rest)
		}
		if fault != "" {
			return nil, r.fail(n, "%q: %s", n.Text, fault)
		}
		rules = append(rules, readings...)
	}
	for i := range rules {
		rules[i].Source = r.source(n)
	}
	return rules, nil
}

// splitGlob divides a pattern under base into its literal start and the rest.
// Where a name such as "[id]" exists as written, that reading is returned too.
func splitGlob(base, pattern string) (rules []policy.PathRule, fault string) {
	names := segments(pattern)
	for i, name := range names {
		if !isGlob(name) {
			base = path.Join(base, unescape(name))
			continue
		}
		glob, fault := joinGlob(names[i:])
		if fault != "" {
			return nil, fault
		}
		rules = append(rules, policy.PathRule{Base: base, Glob: glob})
		// * and ? match themselves anyway.
		if base = path.Join(base, name); !strings.ContainsAny(name, "[{") || !exists(base) {
			return rules, ""
		}
	}
	return append(rules, policy.PathRule{Base: base}), ""
}

// segments splits at the slashes outside braces, and drops the parts that
// change nothing: a rule covers all below it with or without a final "/**".
func segments(pattern string) []string {
	var names []string
	start, depth := 0, 0
	balanced := strings.Count(pattern, "{") == strings.Count(pattern, "}")
	for i := 0; i <= len(pattern); i++ {
		switch inBraces := depth > 0 && balanced; {
		case i == len(pattern), pattern[i] == '/' && !inBraces:
			name := pattern[start:i]
			if repeat := name == "**" && len(names) > 0 && names[len(names)-1] == name; name != "" && name != "." && !repeat {
				names = append(names, name)
			}
			start = i + 1
		case pattern[i] == '{':
			depth++
		case pattern[i] == '}':
			depth--
		}
	}
	if len(names) > 0 && names[len(names)-1] == "**" {
		names = names[:len(names)-1]
	}
	return names
}

// isGlob reports whether name has a wildcard. A bracket without its partner
// is an ordinary character.
func isGlob(name string) bool {
	special := globChars
	if strings.ContainsAny(name, "[{") && !doublestar.ValidatePattern(name) {
		special = "*?"
	}
	for i := 0; i < len(name); i++ {
		if name[i] == '\\' {
			i++
		} else if strings.IndexByte(special, name[i]) >= 0 {
			return true
		}
	}
	return false
}

// unescape removes each backslash that guards a special character or a space.
func unescape(name string) string {
	if !strings.Contains(name, `\`) {
		return name
	}
	var b strings.Builder
	for i := 0; i < len(name); i++ {
		if name[i] == '\\' && i+1 < len(name) && strings.IndexByte(globChars+`]}\ !#()`, name[i+1]) >= 0 {
			i++
		}
		b.WriteByte(name[i])
	}
	return b.String()
}

func joinGlob(names []string) (glob, fault string) {
	parts := make([]string, len(names))
	for i, name := range names {
		if name == ".." {
			return "", `".." cannot follow a wildcard`
		}
		if parts[i] = name; !doublestar.ValidatePattern(name) {
			parts[i] = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`).Replace(name)
		}
	}
	glob = strings.Join(parts, "/")
	combinations := 1
	for _, group := range strings.Split(glob, "{")[1:] {
		if combinations *= max(2, 1+strings.Count(group, ",")); combinations > maxAlternatives {
			return "", "too many {alternatives} in one pattern; split it"
		}
	}
	return glob, ""
}
