package profile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// This file is a model of Seatbelt, made from what others have published about
// it. It shares no code with the compiler.

// knownOperations and knownFilters hold the names that were found in profiles
// which run on macOS. A profile with any other does not load in the model.
const (
	knownOperations = `default appleevent-send file-clone file-ioctl file-link file-read* file-read-data file-read-metadata
		file-write* file-write-create file-write-data file-write-unlink iokit-open ipc-posix-sem ipc-posix-shm ipc-sysv-sem ipc-sysv-shm lsopen
		mach-lookup mach-priv-task-port network-bind network-inbound network-outbound process-exec process-fork
		process-info* pseudo-tty signal sysctl-read sysctl-write system-fcntl system-socket`
	knownFilters = `extension fcntl-command global-name global-name-prefix ioctl-command iokit-registry-entry-class literal
		local regex remote require-all require-any require-not signal-number socket-domain subpath sysctl-name sysctl-name-prefix
		target vnode-type xpc-service-name xpc-service-name-prefix`
)

// node is a list, or else a word or string.
type node struct {
	text string
	list []node
}

func (n node) head() string { return n.list[0].text }

type reader struct{ rest string }

func (r *reader) skip() {
	for {
		if r.rest = strings.TrimLeft(r.rest, " \n"); !strings.HasPrefix(r.rest, ";") {
			return
		}
		_, r.rest, _ = strings.Cut(r.rest, "\n")
	}
}

func (r *reader) node() node {
	switch r.skip(); r.rest[0] {
	case '(':
		var n node
		r.rest = r.rest[1:]
		for r.skip(); r.rest[0] != ')'; r.skip() {
			n.list = append(n.list, r.node())
		}
		r.rest = r.rest[1:]
		if n.head() != "string-append" {
			return n
		}
		var joined node
		for _, part := range n.list[1:] {
			joined.text += part.text
		}
		return joined
	case '"':
		var text []byte
		i := 1
		for ; r.rest[i] != '"'; i++ {
			if r.rest[i] == '\\' {
				i++
			}
			text = append(text, r.rest[i])
		}
		if r.rest = r.rest[i+1:]; i >= 1024 {
			panic("error reading string")
		}
		return node{text: string(text)}
	}
	end := strings.IndexAny(r.rest, " \n()")
	word := r.rest[:end]
	r.rest = r.rest[end:]
	return node{text: word}
}

type modelRule struct {
	allow   bool
	filters []node
}

// model is a loaded profile.
type model struct {
	rules   map[string][]modelRule
	regexps map[string]*regexp.Regexp

	// plainRegex makes expressions heed case and read bytes: the less helpful
	// of the two ways in which the kernel might treat them.
	plainRegex bool
}

func load(text string, plainRegex bool) *model {
	m := &model{rules: map[string][]modelRule{}, regexps: map[string]*regexp.Regexp{}, plainRegex: plainRegex}
	r := reader{text}
	if version := r.node(); version.head() != "version" {
		panic("no version")
	}
	for r.skip(); r.rest != ""; r.skip() {
		n := r.node()
		rule := modelRule{allow: mustKnow("allow deny", n.head()) == "allow"}
		var operations []string
		for _, part := range n.list[1:] {
			if part.list == nil {
				operations = append(operations, mustKnow(knownOperations, part.text))
			} else if part.head() != "with" {
				m.check(part)
				rule.filters = append(rule.filters, part)
			}
		}
		for _, op := range operations {
			m.rules[op] = append(m.rules[op], rule)
		}
	}
	return m
}

func mustKnow(names, name string) string {
	if !slices.Contains(strings.Fields(names), name) {
		panic("unbound variable: " + name)
	}
	return name
}

func (m *model) check(filter node) {
	if mustKnow(knownFilters, filter.head()); len(filter.list) < 2 {
		panic("empty filter " + filter.head())
	}
	if filter.head() == "regex" {
		source := filter.list[1].text
		// POSIX syntax has none of the flags and escapes that Seatbelt lacks.
		regexp.MustCompilePOSIX(source)
		if m.plainRegex {
			m.regexps[source] = regexp.MustCompile(asBytes(source))
		} else {
			m.regexps[source] = regexp.MustCompile("(?i)" + source)
		}
	}
	for _, part := range filter.list[1:] {
		if part.list != nil {
			m.check(part)
		}
	}
}

func asBytes(s string) string {
	runes := make([]rune, len(s))
	for i := range len(s) {
		runes[i] = rune(s[i])
	}
	return string(runes)
}

// target is what an operation is applied to, by the name of each filter that
// describes it; "path" serves literal, subpath and regex.
type target map[string]string

func file(path string) target   { return target{"path": path, "vnode-type": "REGULAR-FILE"} }
func folder(path string) target { return target{"path": path, "vnode-type": "DIRECTORY"} }

// allows lets the last matching rule decide, looking at the operation's own
// rules, then at its family's, then at the default.
func (m *model) allows(op string, t target) bool {
	names := []string{op}
	for family := op; strings.Contains(family, "-"); {
		family = family[:strings.LastIndexByte(family, '-')]
		names = append(names, family+"*")
	}
	// These are open unless a rule names them.
	open := op == "file-clone" || op == "file-link" || op == "system-fcntl" || strings.HasPrefix(op, "process-info")
	if !open {
		names = append(names, "default")
	}
	for _, name := range names {
		for _, rule := range slices.Backward(m.rules[name]) {
			if len(rule.filters) == 0 || slices.ContainsFunc(rule.filters, func(f node) bool { return m.matches(f, t) }) {
				return rule.allow
			}
		}
	}
	return open
}

func (m *model) matches(filter node, t target) bool {
	args := filter.list[1:]
	path, hasPath := t["path"]
	switch kind := filter.head(); kind {
	case "require-all":
		return !slices.ContainsFunc(args, func(f node) bool { return !m.matches(f, t) })
	case "require-any":
		return slices.ContainsFunc(args, func(f node) bool { return m.matches(f, t) })
	case "require-not":
		return !m.matches(args[0], t)
	case "literal":
		return hasPath && policy.Fold(path) == policy.Fold(args[0].text)
	case "subpath":
		return hasPath && strings.HasPrefix(policy.Fold(path)+"/", strings.TrimSuffix(policy.Fold(args[0].text), "/")+"/")
	case "regex":
		if m.plainRegex {
			path = asBytes(path)
		}
		return hasPath && m.regexps[args[0].text].MatchString(path)
	case "local", "remote":
		var protocol, host, port string
		if _, err := fmt.Sscan(t[kind], &protocol, &host, &port); err != nil {
			return false
		}
		wantHost, wantPort, _ := strings.Cut(args[1].text, ":")
		return (args[0].text == "ip" || args[0].text == protocol) &&
			(mustKnow("* localhost", wantHost) == "*" || wantHost == host) && (wantPort == "*" || wantPort == port)
	default:
		kind, prefix := strings.CutSuffix(kind, "-prefix")
		value, has := t[kind]
		return has && slices.ContainsFunc(args, func(n node) bool { return n.text == value || prefix && strings.HasPrefix(value, n.text) })
	}
}
