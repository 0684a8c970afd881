package toolenv

import (
	"cmp"
	"io/fs"
	"net/url"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

const defaultGoProxy = "https://proxy.golang.org,direct"

func (b *builder) golang(c Needs) {
	file, _ := readConfig(goEnvFile(b.dirs)) // Go, too, treats an unreadable file as empty
	if b.redacts() {
		file = redactURLs(file)
	}
	setting := func(name string) string { return cmp.Or(b.get(name), goEnvValue(file, name)) }

	gopath, modules := goFolders(b.dirs, b.get)
	downloads := modules + "/cache/download"
	dir := b.usualOrPrivate(modules, "go/pkg/mod")
	if b.set("GOMODCACHE", dir); dir != modules && filepath.IsAbs(downloads) && exists(downloads) {
		proxy := setting("GOPROXY")
		if proxy == "" {
			proxy = b.toolchainGoProxy()
		}
		if !c.NewVersions {
			b.set("GOPROXY", fileURL(downloads)+","+proxy)
		}
		b.sharePrivateModules(downloads, cmp.Or(setting("GONOPROXY"), setting("GOPRIVATE")))
	}

	// The checksum database's state is under GOPATH whatever GOMODCACHE says.
	keepsGopath := b.usable(gopath+"/pkg") && b.usable(gopath+"/bin") && !b.filled("go")
	if !keepsGopath && setting("GO111MODULE") != "off" {
		b.set("GOPATH", b.private("go"))
		b.mirrorOnPath(filepath.Join(gopath, "bin"), b.private("go/bin"))
	}

	// Telemetry would write to the user's configuration folder, and leave a
	// process behind that tries to upload. This is its only switch by variable.
	b.set("TEST_TELEMETRY_DIR", b.private("go-telemetry"))
	b.check(b.cache.file("go-telemetry/mode", []byte("off")))
}

// asksForNewVersions reports whether a command seems to need a module's list of versions,
// which the user's cache would answer with those that it happens to have.
func asksForNewVersions(text string) bool {
	words := strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(" \t\n;&|()'\"", c) })
	return slices.ContainsFunc(words, func(word string) bool { return path.Base(word) == "go" }) && slices.ContainsFunc(words, func(word string) bool {
		_, query, _ := strings.Cut(word, "@")
		return slices.Contains([]string{"-u", "-u=patch", "-versions"}, word) || slices.Contains([]string{"latest", "upgrade", "patch"}, query)
	})
}

// goFolders returns the first entry of GOPATH, and the module cache.
func goFolders(s project.Dirs, getenv func(string) string) (gopath, modules string) {
	file, _ := readConfig(goEnvFile(s)) // Go, too, treats an unreadable file as empty
	setting := func(name string) string { return cmp.Or(getenv(name), goEnvValue(file, name)) }
	gopath, _, _ = strings.Cut(cmp.Or(setting("GOPATH"), s.Home+"/go"), ":")
	return gopath, filepath.Clean(cmp.Or(setting("GOMODCACHE"), gopath+"/pkg/mod"))
}

// sharePrivateModules links to the user's downloads of the project's private
// modules. Go asks no proxy for those, and fetching them takes a credential.
func (b *builder) sharePrivateModules(downloads, patterns string) {
	if patterns == "" {
		return
	}
	sums, _ := readConfig(filepath.Join(b.dirs.Project, "go.sum")) // not every project has one
	for line := range strings.Lines(string(sums)) {
		module, rest, _ := strings.Cut(line, " ")
		if !matchesModule(patterns, module) {
			continue
		}
		version, _, _ := strings.Cut(rest, " ")
		version, onlyMod := strings.CutSuffix(version, "/go.mod")
		extensions := []string{".zip", ".ziphash", ".info"}
		if onlyMod {
			extensions = []string{".mod"}
		}
		for _, extension := range extensions {
			file := escapeModule(module+"/@v/"+version) + extension
			if name := "go/pkg/mod/cache/download/" + file; fs.ValidPath(file) && !exists(b.private(name)) {
				b.check(b.cache.share(name, filepath.Join(downloads, file)))
			}
		}
	}
}

// matchesModule reports whether one of a list of globs matches the first
// elements of a module's path.
func matchesModule(patterns, module string) bool {
	for pattern := range strings.SplitSeq(patterns, ",") {
		pattern = strings.TrimSuffix(pattern, "/")
		prefix := module
		for strings.Count(prefix, "/") > strings.Count(pattern, "/") {
			prefix = prefix[:strings.LastIndexByte(prefix, '/')]
		}
		if matched, _ := path.Match(pattern, prefix); matched && pattern != "" {
			return true
		}
	}
	return false
}

// escapeModule spells capitals as the module cache does: "!a" for "A".
func escapeModule(name string) string {
	var escaped strings.Builder
	for _, c := range name {
		if 'A' <= c && c <= 'Z' {
			escaped.WriteByte('!')
			c += 'a' - 'A'
		}
		escaped.WriteRune(c)
	}
	return escaped.String()
}

// toolchainGoProxy returns the default of the go on PATH, which some
// distributions change.
func (b *builder) toolchainGoProxy() string {
	for _, dir := range filepath.SplitList(b.get("PATH")) {
		program := filepath.Join(dir, "go")
		if !filepath.IsAbs(program) || !exists(program) {
			continue
		}
		program, _ = fspath.Existing(program)
		file, _ := readConfig(filepath.Join(program, "../../go.env"))
		return cmp.Or(goEnvValue(redactURLs(file), "GOPROXY"), defaultGoProxy)
	}
	return defaultGoProxy
}

func goEnvFile(s project.Dirs) string {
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
func fileURL(dir string) string {
	return strings.ReplaceAll((&url.URL{Scheme: "file", Path: dir}).String(), ",", "%2C")
}
