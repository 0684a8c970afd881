package profile

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/sbpl"
)

// APFS takes some letters for ASCII ones, so that .mcp.jſon is .mcp.json. They are the
// long s, the sharp s, the Kelvin sign and the ligatures, and all stand for s, k or f,
// some together with the next letter or two. It is not known how Seatbelt compiles an
// expression outside ASCII, so those letters are matched by what they are not.
const (
	foreign       = "[^a-zA-Z0-9./_-]"
	imitated      = "skf"
	endsALigature = "ilt"
)

// lookalikes matches the new names that the disk could take for one that is closed.
func (f *fileRules) lookalikes() []sbpl.Filter {
	type place struct{ dir, leading string } // a folder, and an expression that leads to a name in it
	names := map[place][]string{}
	add := func(parent pattern, name string) {
		expr, _ := nameRegex(name, wide) // patternsOf has checked the name
		if imitation := lookalike(expr); imitation != expr {
			at := place{parent.dir(), parent.regex(wide)}
			names[at] = append(names[at], imitation)
		}
	}
	for _, r := range slices.Concat(f.protect, f.denyWrite, f.denyRead) {
		for i, name := range r.base {
			if parent := (pattern{base: r.base[:i]}); f.matcher.Write(parent.dir()).Allowed() {
				add(parent, asGlob(name))
			}
		}
		for i, name := range r.glob {
			add(pattern{r.base, r.glob[:i]}, name)
		}
	}
	var filters []sbpl.Filter
	for _, at := range slices.SortedFunc(maps.Keys(names), func(a, b place) int { return strings.Compare(a.dir+a.leading, b.dir+b.leading) }) {
		const namesInOne = 16
		for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(names[at]))), namesInOne) {
			filters = append(filters, sbpl.All(sbpl.Match("subpath", at.dir), endsInLookalike(at.leading, some)))
		}
	}
	return filters
}

func endsInLookalike(leading string, names []string) sbpl.Filter {
	return sbpl.All(sbpl.Match("regex", foreign+"[^/]*$"), sbpl.Match("regex", leading+"/("+strings.Join(names, "|")+")$"))
}

// atoms finds each escape, class and other character of an expression.
var atoms = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\\.|\[[^]]*]|.`) })

// lookalike widens the expression for a name, in which each letter is a class.
func lookalike(expr string) string {
	if !strings.ContainsAny(expr, imitated) {
		return expr
	}
	mayBeJoined := false // to the letter before
	return atoms().ReplaceAllStringFunc(expr, func(atom string) string {
		isClass := strings.HasPrefix(atom, "[") && !strings.HasPrefix(atom, "[^")
		joined := mayBeJoined
		switch mayBeJoined = isClass && strings.ContainsAny(atom, imitated); {
		case mayBeJoined && joined:
			return "(" + atom + "|" + foreign + "+)?"
		case mayBeJoined:
			return "(" + atom + "|" + foreign + "+)"
		case isClass && joined && strings.ContainsAny(atom, endsALigature):
			return atom + "?"
		}
		return atom
	})
}

// asGlob returns a pattern in ASCII that matches the name.
func asGlob(name string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(`\?[`, r) {
			return '*'
		}
		return r
	}, name)
}
