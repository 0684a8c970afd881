package policy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Place is a host and a part of what it serves.
type Place struct {
	Host HostRule // in an ask or deny rule, the pattern may have stars anywhere
	Path string   // a glob that starts with a slash; empty for every path
}

func (p Place) String() string { return p.Host.String() + p.Path }

// ParsePlace reads "host[:port][/path]". With anyStars, as in a rule that
// restricts, the host may have stars anywhere.
func ParsePlace(text string, anyStars bool) (Place, error) {
	s := strings.TrimSpace(text)
	if scheme, rest, ok := strings.Cut(s, "://"); ok && !strings.Contains(scheme, "/") {
		s = rest
	}
	host, path, _ := strings.Cut(s, "/")
	rule, err := parsePlaceHost(host, anyStars)
	if err == nil {
		path, err = parsePlacePath("/" + path)
	}
	if err != nil {
		return Place{}, fmt.Errorf("%q is not a host and path: %w", text, err)
	}
	return Place{rule, path}, nil
}

func parsePlaceHost(host string, anyStars bool) (HostRule, error) {
	rule, err := parseHostRule(host)
	if err == nil || !anyStars || !strings.Contains(host, "*") {
		return rule, err
	}
	name, port, err := splitPort(host)
	if err != nil {
		return HostRule{}, err
	}
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	return HostRule{Pattern: name, Port: port}, checkName(strings.ReplaceAll(name, "*", "x"))
}

func parsePlacePath(path string) (string, error) {
	path = strings.TrimRight(path, "/")
	if path == "" || path == "/**" {
		return "", nil
	}
	hasQuery := strings.Contains(path, "?") && strings.Contains(path, "=")
	if strings.Contains(path, "#") || hasQuery {
		return "", errors.New("a rule does not look at the query or fragment")
	}
	if _, ok := readPath(path); !ok || strings.Contains(path, "//") {
		return "", errors.New(`the path has ".", "..", an empty part, a backslash or a bad escape`)
	}
	path, _ = unescapePath(path)
	if !doublestar.ValidatePattern(path) {
		return "", errors.New("the path has an unclosed or empty [ or {")
	}
	return path, nil
}

// grants matches narrowly: a plain path covers what is below it, and a glob
// only what it spells out.
func (p Place) grants(r reading) bool {
	pattern := r.spell(p.Path)
	if !strings.ContainsAny(pattern, "*?[{") {
		return pattern == "" || Within(r.path, pattern)
	}
	return globMatch(pattern, strings.TrimSuffix(r.path, "/"))
}

// restricts matches widely: a star crosses slashes, and all that is below a
// match is covered.
func (p Place) restricts(r reading) bool {
	// With another byte for the slash, doublestar sees one long name.
	const slash = "\x01"
	pattern := strings.TrimSuffix(r.spell(p.Path), "/**") + "/*"
	pattern = strings.ReplaceAll(pattern, "/**/", "{/,/*/}")
	for strings.Contains(pattern, "**") {
		pattern = strings.ReplaceAll(pattern, "**", "*")
	}
	return globMatch(strings.ReplaceAll(pattern, "/", slash), strings.ReplaceAll(r.path+"/", "/", slash))
}

func globMatch(pattern, name string) bool { return doublestar.MatchUnvalidated(pattern, name) }
