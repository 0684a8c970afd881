package policy

import (
	"strings"
	"sync"
)

// pathSet indexes rules by their literal base, so that a look-up costs the
// depth of the path and not the number of rules. Each index is built on first
// use: a run makes several matchers, and asks most of them very little.
type pathSet struct {
	rules []PathRule
	fold  bool

	indexed sync.Once
	first   map[string]int      // for a base, 1 + the index of its first rule without a pattern
	next    []int               // for such a rule, the same for the next one
	globs   map[string]*globSet // by base

	firstLengths, globLengths lengths

	pinned sync.Once
	above  map[string]*PathRule // each proper ancestor of a literal or of a glob's matches
}

// lengths has a bit for the length of each key of a map. Most ancestors of a path
// are no rule's base, and this says so without hashing them.
type lengths uint64

func (l *lengths) add(key string)          { *l |= 1 << (len(key) % 64) }
func (l *lengths) mayHold(key string) bool { return *l&(1<<(len(key)%64)) != 0 }

func newPathSet(rules []PathRule, fold bool) *pathSet { return &pathSet{rules: rules, fold: fold} }

func (s *pathSet) index() {
	s.first, s.next, s.globs = make(map[string]int, len(s.rules)), make([]int, len(s.rules)), map[string]*globSet{}
	for i := len(s.rules) - 1; i >= 0; i-- {
		if base := s.key(s.rules[i].Base); s.rules[i].Glob == "" {
			s.first[base], s.next[i] = i+1, s.first[base]
			s.firstLengths.add(base)
		}
	}
	for i := range s.rules {
		if r := &s.rules[i]; r.Glob != "" {
			base := s.key(r.Base)
			if s.globs[base] == nil {
				s.globs[base] = &globSet{}
				s.globLengths.add(base)
			}
			s.globs[base].globs = append(s.globs[base].globs, glob{rule: r, pattern: s.key(r.Glob)})
		}
	}
	for _, set := range s.globs {
		set.index()
	}
}

// below returns a rule that names something below dir.
func (s *pathSet) below(dir string) *PathRule {
	s.pinned.Do(func() {
		s.above = map[string]*PathRule{}
		for i := range s.rules {
			dir := s.key(s.rules[i].Base)
			if s.rules[i].Glob == "" {
				dir = Parent(dir)
			}
			for ; s.above[dir] == nil; dir = Parent(dir) {
				s.above[dir] = &s.rules[i]
			}
		}
	})
	return s.above[s.key(dir)]
}

func (s *pathSet) key(p string) string {
	if s.fold {
		return Fold(p)
	}
	return p
}

// Fold maps names that a case-folding disk treats as one to the same string.
func Fold(p string) string { return strings.ToLower(strings.ToUpper(p)) }

// at appends the rules that name exactly p, those without a pattern first.
func (s *pathSet) at(found []*PathRule, p string) []*PathRule {
	if len(s.rules) == 0 {
		return found
	}
	s.indexed.Do(s.index)
	p = s.key(p)
	if s.firstLengths.mayHold(p) {
		for i := s.first[p]; i > 0; i = s.next[i-1] {
			found = append(found, &s.rules[i-1])
		}
	}
	for base := p; len(s.globs) > 0 && base != "/"; {
		if base = Parent(base); !s.globLengths.mayHold(base) {
			continue
		}
		if set := s.globs[base]; set != nil {
			found = set.matching(found, strings.TrimPrefix(p[len(base):], "/"))
		}
	}
	return found
}

// few holds the usual result of at on the stack.
type few [8]*PathRule

// naming returns a rule that names exactly p.
func (s *pathSet) naming(p string) *PathRule {
	var room few
	if found := s.at(room[:0], p); len(found) > 0 {
		return found[0]
	}
	return nil
}

// covering returns the narrowest rule that names p or one of its ancestors.
func (s *pathSet) covering(p string) *PathRule {
	for ; ; p = Parent(p) {
		if r := s.naming(p); r != nil || p == "/" {
			return r
		}
	}
}

// Naming returns a function that finds a rule which names exactly a path. The
// rules must not change while it is in use.
func Naming(rules []PathRule) func(p string) *PathRule { return newPathSet(rules, false).naming }
