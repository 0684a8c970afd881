package settings

import (
	"strings"
	"unicode"
)

// suggest returns the full name of the key that an unknown name under prefix was probably meant
// to be: a close spelling in the same section, or else one in another section.
func suggest(name, prefix string, keys []key) string {
	name = normal(name)
	limit := 2
	if len(name) < 6 {
		limit = 1
	}
	best, bestScore := "", 2*limit+2
	for _, k := range keys {
		candidate, meant, penalty := k.name[strings.LastIndexByte(k.name, '.')+1:], k.name, 1
		if rest, ok := strings.CutPrefix(k.name, prefix); ok {
			if head, _, deeper := strings.Cut(rest, "."); !deeper || distance(name, normal(head), limit) <= limit {
				candidate, meant, penalty = head, prefix+head, 0
			}
		}
		if score := 2*distance(name, normal(candidate), limit) + penalty; score < bestScore {
			best, bestScore = meant, score
		}
	}
	return best
}

// normal drops what differs between naming styles, and the difference between
// "denyDomains" and "deniedDomains" or "allowHosts" and "allowedDomains".
func normal(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
	for _, pair := range [...][2]string{{"denied", "deny"}, {"blocked", "deny"}, {"allowed", "allow"}, {"hosts", "domains"}} {
		name = strings.Replace(name, pair[0], pair[1], 1)
	}
	return name
}

// distance counts the insertions, deletions, replacements and swaps that turn
// a into b. Any number above limit stands for all of them.
func distance(a, b string, limit int) int {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	switch {
	case a == "" || b == "":
		return len(a) + len(b)
	case limit == 0 || max(len(a)-len(b), len(b)-len(a)) > limit:
		return limit + 1
	}
	best := min(distance(a[1:], b, limit-1), distance(a, b[1:], limit-1), distance(a[1:], b[1:], limit-1))
	if len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] {
		best = min(best, distance(a[2:], b[2:], limit-1))
	}
	return best + 1
}
