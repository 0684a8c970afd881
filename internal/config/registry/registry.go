// Package registry reads where the user's own package managers download from,
// so that a company's mirror can be granted without knowing its name.
package registry

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// ErrUnknown is for a name that stands for no registry.
var ErrUnknown = errors.New("not a known package manager: use @npm, @go, @pip or @cargo")

var tools = [...]struct {
	name      string
	locations func(config) []string
}{{"@npm", npmLocations}, {"@go", goLocations}, {"@pip", pipLocations}, {"@cargo", cargoLocations}}

// Source is one place that a tool downloads from.
type Source struct {
	URL  string          // for display; it has no user name, password, path or query
	Rule policy.HostRule // that host and port
}

// Lookup returns the sources that a name such as "@npm" stands for. The project
// has no say in them, nor have the other folders that a command can write.
func Lookup(name string, s project.Dirs, writable ...string) ([]Source, error) {
	for _, tool := range tools {
		if tool.name == name {
			return parseSources(name[1:], tool.locations(newConfig(s, writable)))
		}
	}
	return nil, fmt.Errorf("%q is %w", name, ErrUnknown)
}

// Serving returns the name whose sources include t, or "". A mirror that serves
// several tools is not named for any.
func Serving(t policy.Target, s project.Dirs) string {
	var names []string
	for _, tool := range tools {
		sources, _ := Lookup(tool.name, s) // with an error there are none
		if slices.ContainsFunc(sources, func(source Source) bool { return source.Rule.Pattern == t.Host && source.Rule.Port == t.Port }) {
			names = append(names, tool.name)
		}
	}
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

func parseSources(tool string, locations []string) ([]Source, error) {
	var sources []Source
	for _, location := range locations {
		source, remote, err := parseSource(location)
		if err != nil {
			return nil, fmt.Errorf("%s is set to use a registry whose URL is malformed", tool) // it may hold a password
		}
		if remote && !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	if len(sources) == 0 {
		return nil, fmt.Errorf("%s is not set to use any registry on the network", tool)
	}
	return sources, nil
}

func parseSource(location string) (source Source, remote bool, err error) {
	u, err := url.Parse(location)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return Source{}, false, err
	}
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
	}
	// A target, unlike a rule, can hold no wildcard.
	t, err := policy.ParseTarget(net.JoinHostPort(u.Hostname(), port))
	return Source{u.Scheme + "://" + u.Host, policy.HostRule{Pattern: t.Host, Port: t.Port}}, true, err
}
