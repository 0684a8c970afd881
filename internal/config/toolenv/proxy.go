package toolenv

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// blankProxies leaves a blank, which the engine fills with its proxy, in the variables
// that make a tool ignore NO_PROXY. It does so only for a tool that would otherwise
// go to a proxy of its own configuration, or to none.
func (b *builder) blankProxies() {
	pip := []string{"/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/Library/Application Support/pip/pip.conf"}
	for _, c := range pipConfigs(b.dirs) {
		pip = append(pip, c.path)
	}
	for _, name := range [...]string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		if prefix := b.get(name); filepath.IsAbs(prefix) {
			pip = append(pip, filepath.Join(prefix, "pip.conf"))
		}
	}
	both := func(name string) []string {
		return []string{filepath.Join(b.dirs.Home, name), filepath.Join(b.dirs.Project, name)}
	}
	for _, tool := range [...]struct {
		variable string
		files    []string
		needs    func(line string) bool
	}{
		{"PIP_PROXY", pip, setsKey("proxy")},
		{"npm_config_proxy", []string{npmrc(b.dirs), filepath.Join(b.dirs.Project, ".npmrc")}, setsKey("proxy")},
		{"YARN_HTTP_PROXY", both(".yarnrc.yml"), func(line string) bool { return setsKey("httpProxy")(line) || namesPlainRegistry(line) }},
	} {
		if slices.ContainsFunc(tool.files, func(file string) bool { return hasLine(file, tool.needs) }) {
			b.set(tool.variable, "")
		}
	}
	if namesPlainRegistry("npmRegistryServer: " + b.get("YARN_NPM_REGISTRY_SERVER")) {
		b.set("YARN_HTTP_PROXY", "")
	}
}

func hasLine(file string, matches func(string) bool) bool {
	content, _ := readConfig(file) // its tool cannot read it either
	for line := range bytes.Lines(content) {
		if matches(strings.TrimSpace(string(line))) {
			return true
		}
	}
	return false
}

func setsKey(key string) func(line string) bool {
	return func(line string) bool {
		end := strings.IndexAny(line, "=:")
		return end > 0 && strings.EqualFold(strings.TrimSpace(line[:end]), key)
	}
}

// namesPlainRegistry knows a line of .yarnrc.yml with an http:// registry on another machine.
func namesPlainRegistry(line string) bool {
	_, rest, plain := strings.Cut(line, "http://")
	host := rest[:strings.IndexAny(rest+"/", `:/"'`)]
	return plain && setsKey("npmRegistryServer")(line) && !strings.HasPrefix(rest, "[::1]") && !policy.Target{Host: host}.Loopback()
}
