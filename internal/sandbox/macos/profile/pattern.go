package profile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

const (
	anyDepth = "**"
	anyName  = "*"

	// maxAlternatives bounds what the braces of one glob may expand to.
	maxAlternatives = 1024
)

// pattern is a path rule without braces, split into names.
type pattern struct {
	base []string // literal
	glob []string // anyDepth, though never last, or a pattern for one name
}

// patternsOf returns patterns that between them match what r names.
func patternsOf(r policy.PathRule) ([]pattern, error) {
	base := strings.FieldsFunc(r.Base, func(c rune) bool { return c == '/' })
	if r.Glob == "" {
		return []pattern{{base: base}}, nil
	}
	if !doublestar.ValidatePattern(r.Glob) {
		return nil, doublestar.ErrBadPattern
	}
	globs := []string{r.Glob}
	var patterns []pattern
	for len(globs) > 0 {
		glob := globs[0]
		globs = globs[1:]
		if expanded := expandBrace(glob); expanded != nil {
			if globs = append(globs, expanded...); len(globs)+len(patterns) > maxAlternatives {
				return nil, fmt.Errorf("its braces make more than %d patterns", maxAlternatives)
			}
			continue
		}
		names := slices.CompactFunc(strings.Split(glob, "/"), func(a, b string) bool { return a == anyDepth && b == anyDepth })
		for _, name := range names {
			if _, err := nameRegex(name, wide); err != nil {
				return nil, err
			}
		}
		// "a/**" names a itself, and every path below it.
		if last := len(names) - 1; names[last] == anyDepth {
			if last > 0 {
				patterns = append(patterns, pattern{base, names[:last:last]})
			}
			names = append(names, anyName)
		}
		patterns = append(patterns, pattern{base, names})
	}
	return patterns, nil
}

// expandBrace replaces the first group in braces by each of its choices. It
// returns nil if there is no group.
func expandBrace(glob string) []string {
	var marks []int // of the opening brace, the commas and the closing brace
	depth, inClass := 0, false
	for i := 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '{':
			if depth++; depth == 1 {
				marks = append(marks, i)
			}
		case c == ',' && depth == 1:
			marks = append(marks, i)
		case c == '}' && depth > 1:
			depth--
		case c == '}' && depth == 1:
			var globs []string
			marks = append(marks, i)
			for n, end := range marks[1:] {
				globs = append(globs, glob[:marks[0]]+glob[marks[n]+1:end]+glob[i+1:])
			}
			return globs
		}
	}
	return nil
}

func (p pattern) dir() string { return "/" + strings.Join(p.base, "/") }

// fixed reports whether all matches have the same depth.
func (p pattern) fixed() bool { return !slices.Contains(p.glob, anyDepth) }

// depth is the number of names in the shortest match.
func (p pattern) depth() int {
	n := len(p.base)
	for _, name := range p.glob {
		if name != anyDepth {
			n++
		}
	}
	return n
}

// from returns patterns for those matches of p that are at least depth deep.
func (p pattern) from(depth int) []pattern {
	patterns := []pattern{p}
	for range depth - p.depth() {
		var longer []pattern
		for _, q := range patterns {
			for i, name := range q.glob {
				if name != anyDepth {
					continue
				}
				next := pattern{q.base, slices.Insert(slices.Clone(q.glob), i, anyName)}
				if !slices.ContainsFunc(longer, func(o pattern) bool { return slices.Equal(o.glob, next.glob) }) {
					longer = append(longer, next)
				}
			}
		}
		patterns = longer
	}
	return patterns
}

// with returns p with the last drop names of its glob replaced.
func (p pattern) with(drop int, names ...string) pattern {
	return pattern{p.base, slices.Concat(p.glob[:len(p.glob)-drop], names)}
}

func (p pattern) last() string { return p.glob[len(p.glob)-1] }

// meets reports whether some path may lie under both p and q. It errs towards true.
func (p pattern) meets(q pattern) bool {
	if len(p.base) > len(q.base) {
		p, q = q, p
	}
	for i, name := range q.base {
		switch j := i - len(p.base); {
		case j < 0:
			if policy.Fold(name) != policy.Fold(p.base[i]) {
				return false
			}
		case j == len(p.glob) || p.glob[j] == anyDepth:
			return true
		case !doublestar.MatchUnvalidated(policy.Fold(p.glob[j]), policy.Fold(name)):
			return false
		}
	}
	return true
}
