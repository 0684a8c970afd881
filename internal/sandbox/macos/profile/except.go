package profile

import (
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/sbpl"
)

// exception is a grant that undoes a denial where it names a narrower path.
type exception struct {
	pattern
	orSame bool // or the very same path
}

// closing matches what the denial covers and no exception opens. The policy
// lets the narrower rule win and Seatbelt the later one, and no order of rules
// imitates that for globs, so each denial carries its own exceptions. ok is
// false if nothing is left of it.
func closing(denial pattern, exceptions []exception) (f sbpl.Filter, ok bool) {
	parts := []sbpl.Filter{denial.covering(wide)}
	for _, e := range exceptions {
		if !denial.meets(e.pattern) {
			continue
		}
		if e.orSame && slices.Equal(e.base, denial.base) && slices.Equal(e.glob, denial.glob) {
			return sbpl.Filter{}, false
		}
		for _, opened := range e.opening(denial) {
			parts = append(parts, sbpl.Not(opened))
		}
	}
	return sbpl.All(parts...), true
}

// opening matches, of the paths under denial, those where e matches deeper
// than any match of denial does.
func (e exception) opening(denial pattern) []sbpl.Filter {
	margin := 1
	if e.orSame {
		margin = 0
	}
	if denial.fixed() {
		return coverings(e.from(denial.depth()+margin), narrow)
	}
	var again []pattern // the matches of denial that are too deep for e
	if e.fixed() {
		if e.depth() < denial.depth()+margin {
			return nil
		}
		again = denial.from(e.depth() + 1 - margin)
	} else {
		// With "**" on both sides the depths cannot be compared. Whatever
		// could end a match of the denial then counts as one.
		again = append(again, e.with(0, anyDepth, denial.last()))
		if !e.orSame && !distinctNames(e.last(), denial.last()) {
			again = append(again, e.with(1, denial.last()))
		}
	}
	return []sbpl.Filter{sbpl.All(e.covering(narrow), sbpl.Not(sbpl.Any(coverings(again, wide)...)))}
}

func distinctNames(a, b string) bool {
	return !strings.ContainsAny(a+b, `*?[\`) && policy.Fold(a) != policy.Fold(b)
}

func coverings(patterns []pattern, b bias) []sbpl.Filter {
	filters := make([]sbpl.Filter, len(patterns))
	for i, p := range patterns {
		filters[i] = p.covering(b)
	}
	return filters
}
