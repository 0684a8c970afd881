package policy

import (
	"encoding/hex"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxRequestPath = 16 << 10
	maxReadings    = 64
	escapedSlash   = "%2f"
)

// reading is one way in which a server may understand a path.
type reading struct {
	path  string // decoded, with ASCII letters in lower case
	split bool   // an escaped slash separates names
	wide  bool   // letters beyond ASCII are folded too
}

// spell puts a rule's path into the terms of this reading.
func (r reading) spell(pattern string) string {
	pattern = lowerASCII(pattern)
	if r.split {
		pattern = strings.ReplaceAll(pattern, escapedSlash, "/")
	}
	if r.wide {
		pattern = foldWide(pattern)
	}
	return pattern
}

// readPath lists the readings of a path as sent, the plainest first. It fails
// for a path that may lead somewhere else altogether.
func readPath(raw string) (all []reading, ok bool) {
	path, ok := unescapePath(raw)
	if !ok || !strings.HasPrefix(raw, "/") || len(raw) > maxRequestPath {
		return nil, false
	}
	all = []reading{{path: lowerASCII(path)}}
	for i := 0; i < len(all); i++ {
		r := all[i]
		if !soundPath(r.path) || len(all) > maxReadings {
			return nil, false
		}
		decodedAgain, _ := unescapePath(r.path)
		for _, next := range [...]reading{
			{strings.ReplaceAll(r.path, escapedSlash, "/"), true, r.wide},
			{foldWide(r.path), r.split, true},
			{lowerASCII(decodedAgain), r.split, r.wide},              // behind a gateway that decodes
			{squeezeSlashes(r.path), r.split, r.wide},                // nginx, Apache
			{mapNames(r.path, withoutParameters), r.split, r.wide},   // Java servlets
			{mapNames(r.path, withoutFinalPadding), r.split, r.wide}, // Windows
			{r.path[:strings.IndexAny(r.path+"?", "?#")], r.split, r.wide},
		} {
			if next.path != r.path && !slices.Contains(all, next) {
				all = append(all, next)
			}
		}
	}
	return all, true
}

func soundPath(path string) bool {
	if !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) || strings.Contains(path, `\`) {
		return false
	}
	for name := range strings.SplitSeq(path, "/") {
		if name = strings.TrimRight(name, " "); name == "." || name == ".." {
			return false
		}
	}
	return true
}

// unescapePath decodes all but an escaped slash. A malformed escape stays as
// it is, and clears ok.
func unescapePath(s string) (path string, ok bool) {
	var b strings.Builder
	for ok = true; ; {
		before, after, found := strings.Cut(s, "%")
		b.WriteString(before)
		if !found {
			return b.String(), ok
		}
		c, _ := hex.DecodeString(after[:min(2, len(after))])
		switch {
		case len(c) == 0:
			b.WriteByte('%')
			s, ok = after, false
		case c[0] == '/':
			b.WriteString(escapedSlash)
			s = after[2:]
		default:
			b.WriteByte(c[0])
			s = after[2:]
		}
	}
}

func lowerASCII(s string) string {
	b := []byte(s)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] += 'a' - 'A'
		}
	}
	return string(b)
}

// foldWide folds letter case and the full-width forms of ASCII.
func foldWide(s string) string {
	return Fold(strings.Map(func(r rune) rune {
		if '！' <= r && r <= '～' {
			return r - '！' + '!'
		}
		return r
	}, s))
}

func squeezeSlashes(path string) string {
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}

func mapNames(path string, change func(string) string) string {
	names := strings.Split(path, "/")
	for i, name := range names {
		names[i] = change(name)
	}
	return strings.Join(names, "/")
}

func withoutParameters(name string) string {
	name, _, _ = strings.Cut(name, ";")
	return name
}

func withoutFinalPadding(name string) string { return strings.TrimRight(name, ". ") }
