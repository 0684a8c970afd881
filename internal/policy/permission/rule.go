package permission

import (
	"slices"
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
		aboutBash := tool == "Bash"
		if toolGlobs {
			aboutBash = compile(tool).matches("Bash")
		}
		if hasSpecifier != closed || !aboutBash {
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
	bare   *pattern // if it ends in " *" or ":*", the rest, which matches too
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
	if strings.HasSuffix(specifier, " *") {
		rest := slices.Clone(p.pieces[:len(p.pieces)-1])
		rest[len(rest)-1] = strings.TrimSuffix(rest[len(rest)-1], " ")
		p.bare = &pattern{pieces: rest}
	}
	return p
}

func (p pattern) exact() bool { return len(p.pieces) == 1 }

func (p pattern) matches(text string) bool {
	return p.matchesStatement(statement{text, []int{len(text)}})
}

// matchesStatement reports whether it matches the text up to one of the lengths.
func (p pattern) matchesStatement(s statement) bool {
	if p.bare != nil && p.bare.matchesStatement(s) {
		return true
	}
	rest, ok := strings.CutPrefix(s.text, p.pieces[0])
	if p.exact() {
		return ok && slices.Contains(s.lengths, len(p.pieces[0]))
	}
	last := len(p.pieces) - 1
	for _, piece := range p.pieces[1:last] {
		if ok {
			_, rest, ok = strings.Cut(rest, piece)
		}
	}
	used := len(s.text) - len(rest)
	return ok && slices.ContainsFunc(s.lengths, func(n int) bool {
		return n >= used && strings.HasSuffix(s.text[used:n], p.pieces[last])
	})
}

// couldMatch reports whether some text that starts with prefix matches.
func (p pattern) couldMatch(prefix string) bool {
	reachesWildcard := !p.exact() && strings.HasPrefix(prefix, p.pieces[0])
	return reachesWildcard || strings.HasPrefix(p.pieces[0]+" ", prefix)
}
