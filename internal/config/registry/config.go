package registry

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// config reads the tools' configuration, less what a sandboxed command could
// have written. No tool is run, since settings are read before every command.
type config struct {
	project.Dirs
	tainted []string // folders that a command can write
}

func newConfig(s project.Dirs, writable []string) config {
	c := config{Dirs: s}
	for _, dir := range append([]string{s.Project, s.Temp, s.Cache}, writable...) {
		if dir != "" && !policy.Within(s.Home, dir) { // a project at or above home is read-only
			c.tainted = append(c.tainted, dir)
		}
	}
	return c
}

// isTainted reports whether path is in a tainted place, as written or through links.
func (c config) isTainted(path string) bool {
	if !filepath.IsAbs(path) {
		return true
	}
	real := fspath.Real(path)
	return slices.ContainsFunc(c.tainted, func(dir string) bool { return policy.Within(real, dir) || policy.Within(path, dir) })
}

// prefix returns the folder above that of a program in PATH, where its
// installation keeps defaults, or "". An active virtual environment and
// `npm run` both put the project in PATH.
func (c config) prefix(program string) string {
	for _, dir := range filepath.SplitList(c.Getenv("PATH")) {
		if path := filepath.Join(dir, program); fspath.Executable(path) && !c.isTainted(path) {
			return filepath.Dir(filepath.Dir(fspath.Real(path)))
		}
	}
	return ""
}

// read merges files of "key = value" lines; later ones win. A key after a
// "[section]" line is returned as "section.key". An indented line without "="
// continues a value, as in pip's files.
func (c config) read(files ...string) map[string]string {
	values := map[string]string{}
	for _, file := range files {
		if _, exists := fspath.Type(file); !exists || c.isTainted(file) {
			continue
		}
		data, _ := fspath.ReadSmall(file) // the tool cannot read it either
		var section, last string
		for raw := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
			line := strings.TrimSpace(raw)
			key, value, assigns := strings.Cut(line, "=")
			switch {
			case line == "" || line[0] == '#' || line[0] == ';':
			case line[0] == '[':
				name, _, _ := strings.Cut(line[1:], "]")
				section = unquote(name) + "."
			case assigns:
				last = section + unquote(key)
				values[last] = unquote(value)
			case raw[0] == ' ' || raw[0] == '\t':
				values[last] += " " + line
			}
		}
	}
	return values
}

// unquote also drops a comment after the text.
func unquote(text string) string {
	text = strings.TrimSpace(text)
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		inner, _, _ := strings.Cut(text[1:], text[:1])
		return inner
	}
	text, _, _ = strings.Cut(text, " #")
	text, _, _ = strings.Cut(text, " ;")
	return strings.TrimSpace(text)
}
