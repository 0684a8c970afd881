package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxScanned is the number of patterns up to which trying each is faster than
// looking up every part of a path.
const maxScanned = 32

type glob struct {
	rule    *PathRule
	pattern string
	needle  string // text that every match contains
}

// globSet holds the patterns that share a base. A large one files each pattern
// under its needle, and tries only those whose needle is in the path.
type globSet struct {
	globs    []glob
	byNeedle map[string][]int
	lengths  []int // of the needles
}

func (s *globSet) index() {
	uses := map[string]int{}
	for _, g := range s.globs {
		for _, run := range literalRuns(g.pattern) {
			uses[run]++
		}
	}
	for i := range s.globs {
		g := &s.globs[i]
		for _, run := range literalRuns(g.pattern) {
			rarerThenLonger := cmp.Or(uses[g.needle]-uses[run], len(run)-len(g.needle))
			if g.needle == "" || rarerThenLonger > 0 {
				g.needle = run
			}
		}
	}
	if len(s.globs) <= maxScanned {
		return
	}
	s.byNeedle = make(map[string][]int, len(s.globs))
	for i, g := range s.globs {
		s.byNeedle[g.needle] = append(s.byNeedle[g.needle], i)
		if g.needle != "" && !slices.Contains(s.lengths, len(g.needle)) {
			s.lengths = append(s.lengths, len(g.needle))
		}
	}
}

// literalRuns returns stretches of a pattern that match only themselves. A
// slash ends one, since "**/" can match nothing at all.
func literalRuns(pattern string) []string {
	if open := strings.IndexAny(pattern, "[{"); open >= 0 {
		pattern = pattern[:open] + "*" + pattern[max(open, strings.LastIndexAny(pattern, "]}"))+1:]
	}
	return strings.FieldsFunc(pattern, func(r rune) bool { return r == '*' || r == '?' || r == '/' || r == '\\' })
}

// matching appends the rules whose patterns match rel, in their order.
func (s *globSet) matching(found []*PathRule, rel string) []*PathRule {
	if s.byNeedle == nil {
		for _, g := range s.globs {
			if strings.Contains(rel, g.needle) && doublestar.MatchUnvalidated(g.pattern, rel) {
				found = append(found, g.rule)
			}
		}
		return found
	}
	likely := slices.Clone(s.byNeedle[""])
	for _, n := range s.lengths {
		for end := n; end <= len(rel); end++ {
			likely = append(likely, s.byNeedle[rel[end-n:end]]...)
		}
	}
	slices.Sort(likely)
	for _, i := range slices.Compact(likely) {
		if g := s.globs[i]; doublestar.MatchUnvalidated(g.pattern, rel) {
			found = append(found, g.rule)
		}
	}
	return found
}
