package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
)

// askNPM returns the main registry and those of scopes.
func askNPM(ctx context.Context, o outside) ([]string, error) {
	list := func(format string) (string, error) {
		return o.run(ctx, []string{"npm"}, "config", "list", format, "--update-notifier=false", "--logs-max=0")
	}
	out, err := list("--json")
	if err != nil {
		return nil, err
	}
	var config map[string]json.RawMessage
	if err := json.Unmarshal([]byte(out), &config); err != nil {
		return nil, err
	}
	// The JSON leaves out a URL that holds a password. The text masks the
	// password instead, but has no defaults.
	if out, err = list("--no-json"); err != nil {
		return nil, err
	}
	for line := range strings.Lines(out) {
		if key, value, ok := strings.Cut(line, " = "); ok && config != nil && config[key] == nil && !strings.HasPrefix(key, ";") {
			config[key] = json.RawMessage(value)
		}
	}
	var locations []string
	for _, key := range append([]string{"registry"}, slices.Sorted(maps.Keys(config))...) {
		var location string
		if (key == "registry" || strings.HasSuffix(key, ":registry")) && json.Unmarshal(config[key], &location) == nil {
			locations = append(locations, location)
		}
	}
	return locations, nil
}

// askGo returns the module proxies and the checksum database.
func askGo(ctx context.Context, o outside) ([]string, error) {
	out, err := o.run(ctx, []string{"go"}, "env", "-json", "GOPROXY", "GOSUMDB")
	if err != nil {
		return nil, err
	}
	var env struct{ GOPROXY, GOSUMDB string }
	if err := json.Unmarshal([]byte(out), &env); err != nil {
		return nil, err
	}
	var locations []string
	for _, entry := range strings.FieldsFunc(env.GOPROXY, func(r rune) bool { return r == ',' || r == '|' || r == ' ' }) {
		if entry == "direct" || entry == "off" {
			break // go never looks past these
		}
		locations = append(locations, withScheme(entry))
	}
	// GOSUMDB is "off", "name", "name+key" or "name+key url".
	if fields := strings.Fields(env.GOSUMDB); len(fields) > 1 {
		locations = append(locations, withScheme(fields[1]))
	} else if len(fields) == 1 && fields[0] != "off" {
		name, _, _ := strings.Cut(fields[0], "+")
		locations = append(locations, withScheme(name))
	}
	return locations, nil
}

func withScheme(location string) string {
	if strings.Contains(location, "://") {
		return location
	}
	return "https://" + location
}

// askPip returns the main index and the extra ones.
func askPip(ctx context.Context, o outside) ([]string, error) {
	names := []string{"pip", "pip3"}
	out, err := o.run(ctx, names, "config", "list")
	if err != nil {
		return nil, err
	}
	config := map[string]string{}
	for line := range strings.Lines(out) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		config[key] = strings.ReplaceAll(strings.Trim(value, `'"`), `\n`, " ")
	}
	setting := func(key string) []string {
		return strings.Fields(cmp.Or(config[":env:."+key], config["install."+key], config["global."+key]))
	}
	locations := setting("index-url")
	if len(locations) == 0 {
		if out, err = o.run(ctx, names, "install", "--help"); err != nil {
			return nil, err
		}
		if locations = defaultIndex(out); len(locations) == 0 {
			return nil, errors.New("its help names no default index")
		}
	}
	locations = append(locations, setting("extra-index-url")...)
	// The public index keeps its files on a second host, which no pip command shows.
	if slices.ContainsFunc(locations, func(l string) bool { return strings.HasPrefix(l, "https://pypi.org/") }) {
		locations = append(locations, "https://files.pythonhosted.org")
	}
	return locations, nil
}

// defaultIndex reads pip's help, the only place where it shows its default.
func defaultIndex(help string) []string {
	_, option, _ := strings.Cut(help, "--index-url <url>")
	_, value, _ := strings.Cut(option, "(default")
	value, _, _ = strings.Cut(value, ")")
	return strings.Fields(value)
}
