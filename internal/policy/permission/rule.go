package permission

import (
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// rule is a permission rule that concerns shell commands.
type rule struct {
	policy.Entry
	specifier string // empty if the rule covers every command
	pattern   pattern
}

// shellRules picks the rules about Bash. Deny and ask rules may name the tool
// with a wildcard.
func shellRules(entries []policy.Entry, toolGlobs bool) []rule {
	var rules []rule
	for _, e := range entries {
		tool, specifier, hasSpecifier := strings.Cut(strings.TrimSpace(e.Value), "(")
		specifier, closed := strings.CutSuffix(specifier, ")")
		if hasSpecifier != closed || tool != "Bash" && (!toolGlobs || !compile(tool).matches("Bash")) {
			continue
		}
		if specifier = strings.TrimSpace(specifier); specifier == "*" {
			specifier = ""
		}
		rules = append(rules, rule{e, specifier, compile(specifier)})
	}
	return rules
}

// exclusionRules reads excludedCommands, where a bare name such as "docker"
// also covers the program with any arguments.
func exclusionRules(entries []policy.Entry) []rule {
	var rules []rule
	for _, e := range entries {
		specifier := strings.TrimSpace(e.Value)
		if specifier == "" {
			continue
		}
		if !strings.ContainsAny(specifier, " *") {
			specifier += " *"
		}
		rules = append(rules, rule{e, specifier, compile(specifier)})
	}
	return rules
}

// matchesParameter handles the form Bash(parameter:value).
func (r rule) matchesParameter(req Request) bool {
	name, value, _ := strings.Cut(r.specifier, ":")
	set := false
	switch strings.TrimSpace(name) {
	case "dangerouslyDisableSandbox":
		set = req.Escape
	case "run_in_background":
		set = req.Background
	}
	return set && compile(strings.TrimSpace(value)).matches("true")
}

// pattern is a specifier cut at its wildcards.
type pattern struct {
	pieces []string
	bare   bool // it ends in " *" or ":*", so it also matches with nothing there
}

func compile(specifier string) pattern {
	if prefix, ok := strings.CutSuffix(specifier, ":*"); ok {
		specifier = strings.TrimRight(prefix, " ") + " *"
	}
	var p pattern
	var piece strings.Builder
	for i := 0; i < len(specifier); i++ {
		switch c := specifier[i]; {
		case c == '\\' && i+1 < len(specifier) && strings.IndexByte(`*()\`, specifier[i+1]) >= 0:
			i++
			piece.WriteByte(specifier[i])
		case c == '*':
			p.pieces = append(p.pieces, piece.String())
			piece.Reset()
		default:
			piece.WriteByte(c)
		}
	}
	p.pieces = append(p.pieces, piece.String())
	p.bare = strings.HasSuffix(specifier, " *")
	return p
}

func (p pattern) exact() bool { return len(p.pieces) == 1 }

func (p pattern) matches(text string) bool {
	return p.spans(text) || p.bare && p.spans(text+" ")
}

func (p pattern) spans(text string) bool {
	if p.exact() {
		return text == p.pieces[0]
	}
	last := len(p.pieces) - 1
	text, ok := strings.CutPrefix(text, p.pieces[0])
	for _, piece := range p.pieces[1:last] {
		if ok {
			_, text, ok = strings.Cut(text, piece)
		}
	}
	return ok && strings.HasSuffix(text, p.pieces[last])
}

// couldMatch reports whether some text that starts with prefix matches.
func (p pattern) couldMatch(prefix string) bool {
	return strings.HasPrefix(p.pieces[0]+" ", prefix) || !p.exact() && strings.HasPrefix(prefix, p.pieces[0])
}
