// Package registry asks the user's own package managers where they download
// from, so that a company's mirror can be granted without knowing its name.
package registry

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// Source is one place that a tool downloads from.
type Source struct {
	URL  string          // for display; it has no user name, password, path or query
	Rule policy.HostRule // that host and port
}

// Lookup returns the sources of the tool "npm", "go" or "pip". The tool runs
// unconfined, so nothing of the project's may reach it: not its folder, its
// programs, nor those in the other folders that a command can write.
func Lookup(ctx context.Context, tool string, s project.Site, writable ...string) ([]Source, error) {
	var ask func(context.Context, outside) ([]string, error)
	switch tool {
	case "npm":
		ask = askNPM
	case "go":
		ask = askGo
	case "pip":
		ask = askPip
	default:
		return nil, fmt.Errorf("%q is not a known package manager: use @npm, @go or @pip", "@"+tool)
	}
	locations, err := ask(ctx, newOutside(s, writable))
	if err != nil {
		return nil, fmt.Errorf("ask %s for its registry: %w", tool, err)
	}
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
