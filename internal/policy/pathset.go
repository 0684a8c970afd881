package policy

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// pathSet indexes rules by their literal base, so that a look-up costs the
// depth of the path and not the number of rules.
type pathSet struct {
	fold     bool
	literals map[string][]*PathRule
	globs    map[globKey][]*PathRule
	bases    map[string]bool      // the bases of all globs
	above    map[string]*PathRule // each proper ancestor of a literal or of a glob's matches
}

// globKey files a glob under its base and, where it is literal, its last name.
type globKey struct{ base, name string }

func newPathSet(rules []PathRule, fold bool) *pathSet {
	s := &pathSet{
		fold:     fold,
		literals: make(map[string][]*PathRule, len(rules)),
		globs:    map[globKey][]*PathRule{},
		bases:    map[string]bool{},
		above:    map[string]*PathRule{},
	}
	for i := range rules {
		r := &rules[i]
		base := s.key(r.Base)
		dir := base
		if r.Glob == "" {
			s.literals[base] = append(s.literals[base], r)
			dir = Parent(base)
		} else {
			key := globKey{base, literalName(s.key(r.Glob))}
			s.globs[key] = append(s.globs[key], r)
			s.bases[base] = true
		}
		for ; s.above[dir] == nil; dir = Parent(dir) {
			s.above[dir] = r
		}
	}
	return s
}

func literalName(glob string) string {
	name := glob[strings.LastIndexByte(glob, '/')+1:]
	if strings.ContainsAny(name, `*?[]{}\`) {
		return ""
	}
	return name
}

func (s *pathSet) key(p string) string {
	if s.fold {
		return Fold(p)
	}
	return p
}

// Fold maps names that a case-folding disk treats as one to the same string.
func Fold(p string) string { return strings.ToLower(strings.ToUpper(p)) }

// at returns the rules that name exactly p.
func (s *pathSet) at(p string) []*PathRule {
	p = s.key(p)
	found := s.literals[p]
	if len(s.globs) == 0 || p == "/" {
		return found
	}
	found = found[:len(found):len(found)]
	name := p[strings.LastIndexByte(p, '/')+1:]
	for base := Parent(p); ; base = Parent(base) {
		if s.bases[base] {
			rel := strings.TrimPrefix(p[len(base):], "/")
			for _, key := range [...]globKey{{base, name}, {base, ""}} {
				for _, r := range s.globs[key] {
					if doublestar.MatchUnvalidated(s.key(r.Glob), rel) {
						found = append(found, r)
					}
				}
			}
		}
		if base == "/" {
			return found
		}
	}
}

// covering returns the narrowest rule that names p or one of its ancestors.
func (s *pathSet) covering(p string) *PathRule {
	for ; ; p = Parent(p) {
		if rules := s.at(p); len(rules) > 0 {
			return rules[0]
		}
		if p == "/" {
			return nil
		}
	}
}

// Naming returns a function that finds a rule which names exactly a path.
func Naming(rules []PathRule) func(p string) *PathRule {
	s := newPathSet(rules, false)
	return func(p string) *PathRule {
		if found := s.at(p); len(found) > 0 {
			return found[0]
		}
		return nil
	}
}
