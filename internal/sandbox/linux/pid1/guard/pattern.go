//go:build linux

package guard

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// pattern is a glob that closes paths, cut into names. It tells how far a folder
// has come towards a match, which decides what the glob closes below it.
type pattern struct {
	rule  policy.PathRule
	base  string
	names []string
}

func patternsOf(rule policy.PathRule) []pattern {
	if rule.Glob == "" {
		return nil
	}
	var patterns []pattern
	for _, glob := range alternatives(rule.Glob) {
		patterns = append(patterns, pattern{rule, fold(rule.Base), strings.Split(glob, "/")})
	}
	return patterns
}

// alternatives expands the braces that hold a slash.
func alternatives(glob string) []string {
	var cuts []int // the opening brace and the commas of the outermost group
	for i, depth := 0, 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\':
			i++
		case c == '{':
			if depth++; depth == 1 {
				cuts = []int{i}
			}
		case c == ',' && depth == 1:
			cuts = append(cuts, i)
		case c == '}' && depth > 0:
			if depth--; depth > 0 || !strings.Contains(glob[cuts[0]:i], "/") {
				continue
			}
			var all []string
			for n, end := range append(cuts[1:], i) {
				all = append(all, alternatives(glob[:cuts[0]]+glob[cuts[n]+1:end]+glob[i+1:])...)
			}
			return all
		}
	}
	return []string{glob}
}

// progress returns the positions in names that the children of dir would be
// matched against, in order, with and without regard to letter case.
func (p pattern) progress(dir string) (exact, folded []int) {
	if !policy.Within(fold(dir), p.base) {
		return nil, nil
	}
	exact, folded = []int{0}, []int{0}
	depth := strings.Count(strings.TrimSuffix(p.base, "/"), "/")
	for _, name := range strings.Split(dir, "/")[1+depth:] {
		exact = p.advance(exact, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
		folded = p.advance(folded, func(glob string) bool { return doublestar.MatchUnvalidated(fold(glob), fold(name)) })
	}
	return exact, folded
}

func (p pattern) advance(positions []int, matches func(glob string) bool) []int {
	var next []int
	for _, at := range positions {
		for ; at < len(p.names) && p.names[at] == "**"; at++ {
			next = append(next, at)
		}
		if at+1 < len(p.names) && matches(p.names[at]) {
			next = append(next, at+1)
		}
	}
	slices.Sort(next)
	return slices.Compact(next)
}

// sameBelow reports whether the rules say the same about everything below two
// writable paths.
func (r *rules) sameBelow(a, b string) bool {
	if r.holders[fold(a)] || r.holders[fold(b)] {
		return false
	}
	for _, p := range r.patterns {
		exactA, foldedA := p.progress(a)
		exactB, foldedB := p.progress(b)
		if !slices.Equal(exactA, exactB) || !slices.Equal(foldedA, foldedB) {
			return false
		}
	}
	return true
}

// through returns a rule that closes something below path because of its last
// name. A link there would supply that from a place the rule does not cover.
func (r *rules) through(path string) *policy.PathRule {
	if found := r.below(path); len(found) > 0 {
		return found[0]
	}
	for i, p := range r.patterns {
		exact, folded := p.progress(path)
		// What every name in that folder gets is no reason to refuse all links.
		anyExact, anyFolded := p.progress(strings.TrimSuffix(policy.Parent(path), "/") + "/\x00")
		if !slices.Equal(exact, anyExact) || !slices.Equal(folded, anyFolded) && r.folds(policy.Parent(path)) {
			return &r.patterns[i].rule
		}
	}
	return nil
}
