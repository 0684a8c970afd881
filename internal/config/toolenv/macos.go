package toolenv

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
)

// libraryCaches are the tools that use ~/Library/Caches on macOS whatever
// XDG_CACHE_HOME says, by their variable and their folder there.
var libraryCaches = [...][2]string{
	{"npm_package_config_node_gyp_devdir", "node-gyp"},
	{"electron_config_cache", "electron"},
	{"DENO_DIR", "deno"},
	{"GOLANGCI_LINT_CACHE", "golangci-lint"},
	{"STATICCHECK_CACHE", "staticcheck"},
	{"GOPLSCACHE", "gopls"},
	{"POETRY_CACHE_DIR", "pypoetry"},
	{"PIPENV_CACHE_DIR", "pipenv"},
	{"COMPOSER_CACHE_DIR", "composer"},
	{"SCCACHE_DIR", "Mozilla.sccache"},
	{"CP_CACHE_DIR", "CocoaPods"},
}

// bundles are files of root certificates. Homebrew's also hold those of the keychain.
var bundles = [...]string{"/opt/homebrew/etc/ca-certificates/cert.pem", "/usr/local/etc/ca-certificates/cert.pem", "/etc/ssl/cert.pem"}

func (b *builder) macOS() {
	for _, c := range libraryCaches {
		usual := cmp.Or(b.get(c[0]), filepath.Join(b.dirs.Home, "Library/Caches", c[1]))
		b.set(c[0], b.usualOrPrivate(usual, c[1]))
	}
	// An older node-gyp knows only this name, of which npm warns from version 11 on.
	if b.npmVersion() < 11 {
		b.setNpm("devdir", b.get(libraryCaches[0][0]))
	}
	if !b.policy.MacOS.Trustd.Value || b.policy.Inspects() {
		b.verifyWithoutTrustd()
	}
}

// verifyWithoutTrustd has Go programs and pip read root certificates from a file. By
// default they ask trustd, which is closed, and knows no authority of deadbolt's.
func (b *builder) verifyWithoutTrustd() {
	if i := slices.IndexFunc(bundles[:], exists); i >= 0 {
		b.prefer("SSL_CERT_FILE", bundles[i])
	}
	// Go 1.27 added this, and older versions ignore it. A later setting outranks an earlier one.
	setting := "x509sslcertoverrideplatform=1"
	if own := b.get("GODEBUG"); own != "" {
		setting += "," + own
	}
	b.set("GODEBUG", setting)
	if b.pipsAreRecent() {
		b.extend("PIP_USE_DEPRECATED", "legacy-certs")
	}
}

// onPath returns the first program of that name, or "".
func (b *builder) onPath(name string) string {
	for _, dir := range filepath.SplitList(b.get("PATH")) {
		if program := filepath.Join(dir, name); filepath.IsAbs(program) && exists(program) {
			return program
		}
	}
	return ""
}

// npmVersion returns the first number of the version, or zero.
func (b *builder) npmVersion() (major int) {
	var manifest struct{ Version string }
	if npm := b.onPath("npm"); npm != "" {
		content, _ := readConfig(filepath.Join(fspath.Real(npm), "../../package.json"))
		_ = json.Unmarshal(content, &manifest) // it may be a version manager's script
	}
	_, _ = fmt.Sscanf(manifest.Version, "%d.", &major)
	return major
}

// pipsAreRecent reports whether each pip that a command is likely to run is 24.2 or
// later. An older one does not use trustd, and stops at the option that turns it off.
func (b *builder) pipsAreRecent() (recent bool) {
	prefixes := []string{b.get("VIRTUAL_ENV"), filepath.Join(b.dirs.Project, ".venv"), filepath.Join(b.dirs.Project, "venv")}
	for _, name := range [...]string{"python3", "pip3"} {
		if program := b.onPath(name); program != "" {
			prefixes = append(prefixes, filepath.Join(program, "../.."), filepath.Join(fspath.Real(program), "../.."))
		}
	}
	for _, prefix := range slices.DeleteFunc(prefixes, func(dir string) bool { return dir == "" }) {
		for _, pattern := range [...]string{"lib/python3*/site-packages/pip-*.dist-info", "lib/python3*/ensurepip/_bundled/pip-*.whl"} {
			for _, name := range matchesIn(prefix, pattern) {
				var year, release int
				if _, err := fmt.Sscanf(filepath.Base(name), "pip-%d.%d", &year, &release); err != nil || cmp.Or(year-24, release-2) < 0 {
					return false
				}
				recent = true
			}
		}
	}
	return recent
}
