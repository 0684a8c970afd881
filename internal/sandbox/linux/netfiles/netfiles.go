//go:build linux

// Package netfiles adapts the host's resolver and ssh configuration to a sandbox.
package netfiles

import (
	"maps"
	"math"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// resolvConf names the stub and no search domain: the proxy applies the host's.
const resolvConf = "nameserver 127.0.0.1\n"

// Replacements returns the content that a command is to see in place of some of
// the host's files, by their resolved paths. With routed, names go to the stub resolver,
// but for those in known.
func Replacements(files policy.Files, home string, routed bool, known map[string]netip.Addr) map[string][]byte {
	r := replacer{uid: os.Geteuid(), files: files, content: map[string][]byte{}}
	if routed {
		if f, ok := r.read("/etc/resolv.conf"); ok {
			r.replace(f, resolvConf)
		}
		if f, ok := r.read("/etc/hosts"); ok {
			r.replace(f, withNames(localHosts(f.text), known))
		}
	}
	r.adaptSSH("/etc/ssh", home)
	return r.content
}

type replacer struct {
	uid, admin int // the user, and root

	files   policy.Files
	matcher *policy.Matcher
	paths   fspath.Resolver
	content map[string][]byte
}

type file struct {
	path    string // resolved
	text    string
	foreign bool // it is root's, and the user is not root
}

func (r *replacer) read(name string) (file, bool) {
	info, err := fspath.Stat(name)
	if err != nil {
		return file{}, false
	}
	text, err := fspath.Read(name, math.MaxInt)
	path, _ := r.paths.Resolve(name)
	return file{path, string(text), info.Owner == r.admin && r.uid != r.admin}, err == nil
}

// replace has the command see text in place of f, if that differs.
func (r *replacer) replace(f file, text string) {
	if text != f.text {
		r.substitute(f, text)
	}
}

// substitute leaves alone a file that is hidden, which its copy would reveal, and
// one of the user's that may be written, which its copy could not be.
func (r *replacer) substitute(f file, text string) {
	if r.matcher == nil {
		r.matcher = policy.NewMatcher(r.files, false)
	}
	editable := !f.foreign && !strings.HasPrefix(f.path, "/etc/") && r.matcher.Write(f.path).Allowed()
	if r.matcher.Read(f.path).Allowed() && !editable {
		r.content[f.path] = []byte(text)
	}
}

// localHosts drops the lines of a hosts file that lead off this machine. Those
// names then come to the stub resolver, and are judged as names.
func localHosts(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		first := strings.TrimLeft(line, " \t")
		addr, err := netip.ParseAddr(first[:strings.IndexAny(first+" ", " \t")])
		if err != nil || !addr.IsGlobalUnicast() || strings.Contains(line, "ip6-localnet") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// withNames adds to a hosts file the names that it lacks.
func withNames(text string, names map[string]netip.Addr) string {
	var added strings.Builder
	words := strings.Fields(strings.ToLower(strings.ReplaceAll(text, "#", " #")))
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if !slices.Contains(words, name) {
			added.WriteString("\n" + names[name].String() + " " + name)
		}
	}
	if added.Len() == 0 {
		return text
	}
	return text + "\n# Approved hosts, which deadbolt connects by name." + added.String() + "\n"
}
