package toolenv

import (
	"cmp"
	"net/url"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/site"
)

const defaultGoProxy = "https://proxy.golang.org,direct"

func (b *builder) golang() {
	file, _ := readConfig(goEnvFile(b.site)) // Go, too, treats an unreadable file as empty
	if b.redacts() {
		file = redactURLs(file)
	}
	setting := func(name string) string { return cmp.Or(b.get(name), goEnvValue(file, name)) }

	gopath, _, _ := strings.Cut(cmp.Or(setting("GOPATH"), filepath.Join(b.site.Home, "go")), ":")
	downloads := filepath.Join(cmp.Or(setting("GOMODCACHE"), filepath.Join(gopath, "pkg/mod")), "cache/download")
	if filepath.IsAbs(downloads) && exists(downloads) {
		proxy := setting("GOPROXY")
		if proxy == "" {
			proxy = b.toolchainGoProxy()
		}
		b.set("GOPROXY", fileURL(downloads)+","+proxy)
	}

	b.set("GOCACHE", b.private("go-build"))
	b.set("GOMODCACHE", b.private("go/pkg/mod"))
	if setting("GO111MODULE") != "off" {
		// The checksum database's state is under GOPATH whatever GOMODCACHE says.
		b.set("GOPATH", b.private("go"))
		b.mirrorOnPath(filepath.Join(gopath, "bin"), b.private("go/bin"))
	}

	// Telemetry would write to the user's configuration folder, and leave a
	// process behind that tries to upload. This is its only switch by variable.
	b.set("TEST_TELEMETRY_DIR", b.private("go-telemetry"))
	b.check(b.cache.file("go-telemetry/mode", []byte("off")))
}

// toolchainGoProxy returns the default of the go on PATH, which some
// distributions change.
func (b *builder) toolchainGoProxy() string {
	for _, dir := range filepath.SplitList(b.get("PATH")) {
		program := filepath.Join(dir, "go")
		if !filepath.IsAbs(program) || !exists(program) {
			continue
		}
		program, _ = filepath.EvalSymlinks(program)
		file, _ := readConfig(filepath.Join(program, "../../go.env"))
		return cmp.Or(goEnvValue(redactURLs(file), "GOPROXY"), defaultGoProxy)
	}
	return defaultGoProxy
}

func goEnvFile(s site.Site) string {
	if file := s.Getenv("GOENV"); file != "" {
		if !filepath.IsAbs(file) {
			return "" // "off"
		}
		return file
	}
	if runtime.GOOS == "darwin" {
		return filepath.Join(s.Home, "Library/Application Support/go/env")
	}
	return filepath.Join(s.Dir("XDG_CONFIG_HOME", ".config"), "go/env")
}

func goEnvValue(file []byte, name string) (value string) {
	for line := range strings.Lines(string(file)) {
		if rest, ok := strings.CutPrefix(line, name+"="); ok {
			value = strings.TrimSpace(rest)
		}
	}
	return value
}

// fileURL also escapes the comma, which separates the entries of GOPROXY.
func fileURL(path string) string {
	return strings.ReplaceAll((&url.URL{Scheme: "file", Path: path}).String(), ",", "%2C")
}
