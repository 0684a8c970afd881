package settings

import (
	"strings"
	"unicode"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// invisible recognises the characters that come along, unseen, with text that
// is copied from a web page.
func invisible(r rune) bool { return r == '\u200b' || r == '\u2060' || r == '\ufeff' || r == '\u00ad' }

func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || invisible(r) })
}

// typed returns a command, host or name as it looks on the screen: a no-break
// space in a deny rule would otherwise make it match nothing.
func typed(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case invisible(r):
			return -1
		case unicode.Is(unicode.Zs, r):
			return ' '
		}
		return r
	}, trim(s))
}

// warnIfMistyped is for a path, which is kept as it is: any of these characters
// can be part of a real name.
func (r *reader) warnIfMistyped(n *jsonc.Node, path string) {
	if report.Escape(path) != path {
		r.warn(n, `"`+path+`" holds an invisible character, and matches only a name that does too`)
	}
	for _, after := range strings.Split(path, `\`)[1:] {
		if startsName := strings.HasPrefix(after, ".") || isName(after[:min(1, len(after))]); startsName {
			r.warn(n, `"`+path+`": a backslash does not separate folders; write /`)
			return
		}
	}
}
