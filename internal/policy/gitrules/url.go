package gitrules

import (
	"strconv"
	"strings"
)

// Destination is where a remote's URL leads: a host, or else a local path. It
// has neither if git, curl and ssh might disagree about the URL.
type Destination struct {
	Host string
	Port uint16
	Path string // as written: it may be relative or start with "~"
}

// parseURL reports plain as false for a URL that names a remote helper, which is
// a program, or that ssh could take for an option.
func parseURL(url string) (d Destination, plain bool) {
	if strings.HasPrefix(url, "-") || strings.ContainsAny(url, "\n\r") {
		return d, false
	}
	head, rest, colon := strings.Cut(url, ":")
	switch {
	case !colon || strings.Contains(head, "/"):
		return Destination{Path: url}, true
	case strings.HasPrefix(rest, ":") && !strings.Contains(head, "["):
		return d, false
	case !strings.HasPrefix(rest, "//"):
		if strings.ContainsAny(url, "[]") {
			return d, true
		}
		return parseAuthority(head, 22)
	}
	rest = rest[len("//"):]
	authority, path, _ := strings.Cut(rest, "/")
	port := defaultPort(head)
	switch {
	case port == 0 && head != "file":
		return d, false
	case head == "http" || head == "https":
		// Only curl decodes after splitting, so only here may a password hold escapes.
		user := authority[:strings.IndexByte(authority, '@')+1]
		return parseAuthority(strings.ReplaceAll(user, "%", "_")+authority[len(user):], port)
	case strings.Contains(rest, "%") || strings.Contains(path, "@["):
		return d, true
	case head != "file":
		return parseAuthority(authority, port)
	case authority == "":
		d.Path = rest
	}
	return d, true
}

func defaultPort(scheme string) uint16 {
	switch scheme {
	case "http":
		return 80
	case "https":
		return 443
	case "ssh", "git+ssh", "ssh+git":
		return 22
	case "git":
		return 9418
	}
	return 0
}

func parseAuthority(authority string, port uint16) (d Destination, plain bool) {
	const ordinary = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"
	user, host, hasUser := strings.Cut(authority, "@")
	if !hasUser {
		user, host = "", authority
	}
	if strings.HasPrefix(user, "-") || strings.HasPrefix(host, "-") {
		return d, false
	}
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		n, err := strconv.ParseUint(host[i+1:], 10, 16)
		if err != nil || n == 0 {
			return d, true
		}
		host, port = host[:i], uint16(n)
	}
	allowed := ordinary
	if len(host) > 2 && host[0] == '[' && host[len(host)-1] == ']' {
		host, allowed = host[1:len(host)-1], "0123456789abcdefABCDEF:."
	}
	if host == "" || strings.Trim(host, allowed) != "" || strings.Trim(user, ordinary+":+=~") != "" {
		return d, true
	}
	return Destination{Host: host, Port: port}, true
}
