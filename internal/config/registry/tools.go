package registry

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"
)

// npmLocations returns the main registry and those of scopes.
func npmLocations(c config) []string {
	fromEnv := map[string]string{}
	underNPM := c.Getenv("npm_lifecycle_event") != "" // which copies the project's .npmrc into lower-case variables
	for _, entry := range c.Env {
		name, value, _ := strings.Cut(entry, "=")
		if underNPM && strings.HasPrefix(name, "npm_config_") {
			continue
		}
		if key, ok := strings.CutPrefix(strings.ToLower(name), "npm_config_"); ok && value != "" {
			fromEnv[key] = value
		}
	}
	user := cmp.Or(fromEnv["userconfig"], c.Home+"/.npmrc")
	prefix := cmp.Or(fromEnv["prefix"], c.read(user)["prefix"], c.prefix("node"))
	values := c.read("/etc/npmrc", cmp.Or(fromEnv["globalconfig"], prefix+"/etc/npmrc"), user)
	maps.Copy(values, fromEnv)

	const public = "https://registry.npmjs.org"
	locations := []string{cmp.Or(values["registry"], public)}
	if strings.TrimSuffix(locations[0], "/") == public {
		locations = append(locations, "https://registry.yarnpkg.com") // Yarn's name for it
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if strings.HasSuffix(key, ":registry") {
			locations = append(locations, values[key])
		}
	}
	for i, location := range locations {
		locations[i] = os.Expand(location, c.Getenv)
	}
	return locations
}

// goLocations returns the module proxies and the checksum database.
func goLocations(c config) []string {
	user := c.Dir("XDG_CONFIG_HOME", ".config") + "/go/env"
	values := c.read(cmp.Or(c.Getenv("GOROOT"), c.prefix("go"))+"/go.env", c.Home+"/Library/Application Support/go/env", cmp.Or(c.Getenv("GOENV"), user))
	setting := func(name, usual string) string { return cmp.Or(c.Getenv(name), values[name], usual) }
	var locations []string
	for _, entry := range strings.FieldsFunc(setting("GOPROXY", "proxy.golang.org"), func(r rune) bool { return r == ',' || r == '|' || r == ' ' }) {
		if entry == "direct" || entry == "off" {
			break // go never looks past these
		}
		locations = append(locations, withScheme(entry))
	}
	// GOSUMDB is "off", "name", "name+key" or "name+key url".
	if fields := strings.Fields(setting("GOSUMDB", "sum.golang.org")); len(fields) > 1 {
		locations = append(locations, withScheme(fields[1]))
	} else if len(fields) == 1 && fields[0] != "off" {
		name, _, _ := strings.Cut(fields[0], "+")
		locations = append(locations, withScheme(name))
	}
	return locations
}

func withScheme(location string) string {
	if strings.Contains(location, "://") {
		return location
	}
	return "https://" + location
}

// pipLocations returns the main index and the extra ones, and uv's if a variable names it.
func pipLocations(c config) []string {
	values := c.read("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "/Library/Application Support/pip/pip.conf",
		c.Home+"/.pip/pip.conf", c.Home+"/Library/Application Support/pip/pip.conf", c.Dir("XDG_CONFIG_HOME", ".config")+"/pip/pip.conf",
		c.prefix("python3")+"/pip.conf", c.Getenv("PIP_CONFIG_FILE"))
	setting := func(key string) string {
		other := strings.ReplaceAll(key, "-", "_")
		return cmp.Or(c.Getenv("PIP_"+strings.ToUpper(other)), values["install."+key], values["install."+other], values["global."+key], values["global."+other])
	}
	locations := strings.Fields(strings.Join([]string{
		cmp.Or(setting("index-url"), "https://pypi.org/simple"), setting("extra-index-url"), c.Getenv("UV_DEFAULT_INDEX"), c.Getenv("UV_INDEX_URL"),
	}, " "))
	// The public index keeps its files on a second host.
	if slices.ContainsFunc(locations, func(l string) bool { return strings.HasPrefix(l, "https://pypi.org/") }) {
		locations = append(locations, "https://files.pythonhosted.org")
	}
	return locations
}

// cargoLocations returns crates.io or what replaces it, and the other registries.
func cargoLocations(c config) []string {
	home := c.Dir("CARGO_HOME", ".cargo")
	values := c.read(home+"/config.toml", home+"/config")
	locations := []string{"https://index.crates.io", "https://static.crates.io"}
	if mirror := values["source.crates-io.replace-with"]; mirror != "" {
		locations = []string{values["source."+mirror+".registry"]}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if strings.HasPrefix(key, "registries.") && strings.HasSuffix(key, ".index") {
			locations = append(locations, values[key])
		}
	}
	for i, location := range locations {
		locations[i] = strings.TrimPrefix(location, "sparse+")
	}
	return locations
}
