package toolenv

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// hiddenKey is the Source.Key of this package's rules.
const hiddenKey = "tool configuration that holds a credential"

// config is a file in which a tool's settings and its secrets are mixed.
type config struct {
	path   string
	redact func([]byte) []byte

	// copy is where in the cache the tool reads the file instead, and variable
	// tells it so. Without a copy, the file is replaced where it is.
	copy, variable string
}

// configs lists the files that tools will read, and then those that they would
// read if no variable had moved them, whose secrets are no less secret.
func configs(s project.Dirs, accountHome string) []config {
	list := configsInUse(s)
	for _, home := range slices.Compact([]string{s.Home, accountHome}) {
		if home == "" || home != s.Home && fspath.Real(home) == s.Home {
			continue
		}
		for _, c := range configsInUse(project.Dirs{Home: home, Project: s.Project}) {
			if !slices.ContainsFunc(list, func(listed config) bool { return listed.path == c.path }) {
				list = append(list, config{path: c.path, redact: c.redact})
			}
		}
	}
	return list
}

func configsInUse(s project.Dirs) []config {
	home := func(name string) string { return filepath.Join(s.Home, name) }
	xdg := func(name string) string { return filepath.Join(s.Dir("XDG_CONFIG_HOME", ".config"), name) }
	cargo := s.Dir("CARGO_HOME", ".cargo")

	npm := config{npmrc(s), redactLines, "config/npmrc", "npm_config_userconfig"}
	if exists(filepath.Join(s.Project, "yarn.lock")) {
		npm.copy, npm.variable = "", "" // Yarn 1 opens ~/.npmrc regardless, and stops if it cannot
	}
	list := append(pipConfigs(s), npm,
		config{path: filepath.Join(gradleHome(s), "gradle.properties"), redact: redactLines, copy: "gradle/gradle.properties"},
		config{path: home(".m2/settings.xml"), redact: redactXML},
		config{path: goEnvFile(s), redact: redactURLs, copy: "config/go.env", variable: "GOENV"},
	)
	for _, path := range [...]string{
		pnpmrc(s), home(".yarnrc"), home(".yarnrc.yml"), home(".bunfig.toml"),
		xdg("uv/uv.toml"), s.Getenv("UV_CONFIG_FILE"), "/etc/pip.conf",
		filepath.Join(cargo, "config.toml"), filepath.Join(cargo, "config"),
	} {
		list = append(list, config{path: path, redact: redactLines})
	}
	return list
}

func pipConfigs(s project.Dirs) []config {
	paths := []string{
		s.Getenv("PIP_CONFIG_FILE"),
		filepath.Join(s.Dir("XDG_CONFIG_HOME", ".config"), "pip/pip.conf"),
		filepath.Join(s.Home, ".pip/pip.conf"),
	}
	if runtime.GOOS == "darwin" {
		paths = append(paths, filepath.Join(s.Home, "Library/Application Support/pip/pip.conf"))
	}
	var list []config
	for _, path := range paths {
		if filepath.IsAbs(path) && exists(path) {
			list = append(list, config{path: path, redact: redactLines})
		}
	}
	// The variable stands for all the user's files, so it can name only a sole one.
	if len(list) == 1 && s.Getenv("PIP_CONFIG_FILE") != "/dev/null" {
		list[0].copy, list[0].variable = "config/pip.conf", "PIP_CONFIG_FILE"
	}
	return list
}

// finding is what a run does about a configuration file that exists.
type finding struct {
	resolved string
	state    state
	content  []byte // when redacted
}

type state uint8

const (
	absent   state = iota
	open           // it holds no secret, or the user has granted or masked it
	redacted       // the command gets its content without the secrets
	closed         // the command gets nothing of it
)

func (c config) inspect(p *policy.Policy) finding {
	if !filepath.IsAbs(c.path) {
		return finding{}
	}
	content, err := readConfig(c.path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fspath.ErrNotRegular) || errors.Is(err, fs.ErrPermission) {
		return finding{}
	}
	clean := c.redact(content)
	if !presetApplies(p) || err == nil && bytes.Equal(clean, content) {
		return finding{state: open}
	}

	// A command may have put a link here in a run that could write the folder.
	// So the path is resolved, judged, and only then read for use.
	resolved := fspath.Real(c.path)
	if slices.ContainsFunc(p.Credentials.Files, func(m policy.Mask) bool { return fspath.Real(m.Name) == resolved }) {
		return finding{state: open} // the tool is to read the stand-ins
	}
	if !readable(p, resolved) {
		return finding{resolved: resolved, state: closed}
	}
	if readable(p, resolved, hideRule(resolved)) {
		return finding{state: open}
	}
	if again, err := readConfig(resolved); err != nil || !bytes.Equal(again, content) {
		return finding{resolved: resolved, state: closed}
	}
	return finding{resolved, redacted, clean}
}

func presetApplies(p *policy.Policy) bool { return !p.SRT && !p.Credentials.NoPreset.Value }

func (b *builder) redacts() bool { return presetApplies(b.policy) }

func (b *builder) mayRead(path string) bool { return readable(b.policy, fspath.Real(path)) }

// readable asks the policy about a resolved path, with extra in place of this
// package's own rules. Only the rules that can matter are indexed.
func readable(p *policy.Policy, path string, extra ...policy.PathRule) bool {
	relevant := func(rules []policy.PathRule) (kept []policy.PathRule) {
		for _, r := range rules {
			if r.Source.Key != hiddenKey && policy.Within(path, r.Base) {
				kept = append(kept, r)
			}
		}
		return kept
	}
	return policy.NewMatcher(policy.Files{
		AllowRead:  relevant(p.Files.AllowRead),
		AllowWrite: relevant(p.Files.AllowWrite),
		DenyRead:   slices.Concat(relevant(p.Files.DenyRead), extra),
	}, runtime.GOOS == "darwin").Read(path).Allowed()
}

func hideRule(path string) policy.PathRule {
	return policy.PathRule{Base: path, Role: policy.RoleCredential, Source: policy.Source{Key: hiddenKey}}
}

// Hidden returns what Prepare would put in Result.Hide, and the files it would
// put in Result.Replace, without changing anything.
func Hidden(s project.Dirs, p *policy.Policy) (hide []policy.PathRule, replaced []string) {
	return hidden(s, p, project.AccountHome())
}

func hidden(s project.Dirs, p *policy.Policy, accountHome string) (hide []policy.PathRule, replaced []string) {
	for _, c := range configs(s, accountHome) {
		switch f := c.inspect(p); {
		case f.state == redacted && c.copy == "":
			replaced = append(replaced, f.resolved)
		case f.state == redacted || f.state == closed:
			hide = append(hide, hideRule(f.resolved))
		}
	}
	return hide, replaced
}

func (b *builder) redactConfigs(accountHome string) {
	for _, c := range configs(b.dirs, accountHome) {
		switch f := c.inspect(b.policy); {
		case f.state == open && c.copy != "" && c.variable == "":
			b.check(b.cache.link(c.copy, c.path))
		case f.state == redacted && c.copy == "":
			b.replace(f.resolved, f.content)
		case f.state == redacted || f.state == closed:
			b.result.Hide = append(b.result.Hide, hideRule(f.resolved))
			b.pointAtCopy(c, f.content)
		}
	}
}

func (b *builder) pointAtCopy(c config, content []byte) {
	if c.copy == "" {
		return
	}
	b.check(b.cache.file(c.copy, content))
	switch c.variable {
	case "":
	case "npm_config_userconfig":
		b.setNpm("userconfig", b.private(c.copy))
	default:
		b.set(c.variable, b.private(c.copy))
	}
}
