//go:build linux

package netfiles

import (
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
)

// maxSSHFiles bounds the search through Include lines.
const maxSSHFiles = 64

// adaptSSH removes the two ways in which ssh's configuration stops it in a sandbox.
//
// In a user namespace root's files belong to nobody, and ssh refuses such a file
// if it is included or the user's. A copy belongs to the user.
//
// With connection sharing, ssh can use neither the host's master nor ~/.ssh for
// a socket of its own, and exits. The first ControlPath that it reads counts.
func (r *replacer) adaptSSH(systemDir, home string) {
	search := sshSearch{replacer: r, home: home, seen: map[string]bool{}}
	user, hasUser := search.visit(home+"/.ssh/config", home+"/.ssh", true)
	system, hasSystem := search.visit(systemDir+"/ssh_config", systemDir, false)
	const unshared = "ControlPath none\n"
	switch {
	case search.shares && hasUser:
		r.replace(user, unshared+user.text)
	case search.shares && hasSystem:
		r.replace(system, unshared+system.text)
	}
}

type sshSearch struct {
	*replacer
	home   string
	seen   map[string]bool
	shares bool
}

// visit reads one file and those that it includes, relative to dir. With
// checked, ssh minds who owns it.
func (s *sshSearch) visit(name, dir string, checked bool) (file, bool) {
	if s.seen[name] || len(s.seen) == maxSSHFiles {
		return file{}, false
	}
	s.seen[name] = true
	f, ok := s.read(name)
	if !ok {
		return file{}, false
	}
	if checked && f.foreign {
		s.substitute(f, f.text)
	}
	for line := range strings.Lines(f.text) {
		if strings.HasPrefix(line, "#") { // most of the system's file
			continue
		}
		words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n=\"", r) })
		switch {
		case len(words) < 2:
		case strings.EqualFold(words[0], "ControlPath"):
			s.shares = true
		case strings.EqualFold(words[0], "Include"):
			s.include(words[1:], dir)
		}
	}
	return f, true
}

func (s *sshSearch) include(patterns []string, dir string) {
	for _, pattern := range patterns {
		names, _ := fspath.Glob(fspath.Absolute(pattern, dir, s.home)) // ssh complains of a bad one itself
		for _, name := range names {
			s.visit(name, dir, true)
		}
	}
}
