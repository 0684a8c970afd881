package toolenv

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// toolHomes are the folders under home in which tools that ignore the XDG folders
// keep downloads and state. A tool needs no more than its name here.
const toolHomes = ".npm .yarn .bun .deno .pnpm-store .node-gyp .electron-gyp .cargo .rustup .m2 .gradle .ivy2 .sbt .kotlin .konan " +
	".ccache .conan2 .conda .mamba .nuget .dotnet .templateengine .gem .bundle .composer .pub-cache .dart-tool .dartServer " +
	".cabal .stack .hex .mix .ipython .matplotlib .terraform.d .nv .triton"

// folderVariables move a cache, or a tool's whole home.
const folderVariables = "CARGO_HOME RUSTUP_HOME GRADLE_USER_HOME SCCACHE_DIR COREPACK_HOME PRE_COMMIT_HOME " +
	"HF_HOME PLAYWRIGHT_BROWSERS_PATH CYPRESS_CACHE_FOLDER DENO_DIR NUGET_PACKAGES XDG_DATA_HOME XDG_STATE_HOME"

// redirect is a cache that a variable moves to the private folder if commands
// cannot use it where it is.
type redirect struct{ variable, usual, private string }

func cacheHome(s project.Dirs) string  { return s.Dir("XDG_CACHE_HOME", ".cache") }
func configHome(s project.Dirs) string { return s.Dir("XDG_CONFIG_HOME", ".config") }
func dataHome(s project.Dirs) string   { return s.Dir("XDG_DATA_HOME", ".local/share") }

func redirects(s project.Dirs) []redirect {
	cache := cacheHome(s)
	ccache := cache + "/ccache"
	if legacy := s.Home + "/.ccache"; exists(legacy) {
		ccache = legacy
	}
	list := []redirect{
		{"npm_config_cache", s.Dir("NPM_CONFIG_CACHE", ".npm"), "npm"},
		{"BUN_INSTALL_CACHE_DIR", s.Dir("BUN_INSTALL", ".bun") + "/install/cache", "bun"},
		{"PIP_CACHE_DIR", cache + "/pip", "pip"},
		{"UV_CACHE_DIR", cache + "/uv", "uv"},
		{"UV_TOOL_DIR", dataHome(s) + "/uv/tools", "uv-tools"}, // uvx takes a lock there
		{"GOCACHE", cache + "/go-build", "go-build"},
		{"CCACHE_DIR", ccache, "ccache"},
	}
	for i, r := range list {
		if dir := s.Getenv(r.variable); filepath.IsAbs(dir) {
			list[i].usual = filepath.Clean(dir)
		}
	}
	return list
}

// Folders lists the folders that could be layers, sorted and with their links
// resolved. Each exists, but for the XDG folders, which any program is meant to make.
func Folders(s project.Dirs) []string {
	gopath, modules := goFolders(s, s.Getenv)
	standard := []string{cacheHome(s), configHome(s), s.Home + "/.local"}
	if hasMicromamba(s) {
		standard = append(standard, s.Home+"/.conda")
	}
	others := []string{mavenRepository(s), modules, pnpmStore(s), gopath + "/pkg", gopath + "/bin"}
	if !exists(gopath + "/src") { // which holds projects
		others = append(others, gopath)
	}
	// Pnpm puts a store of this name on each other disk.
	if store := recordedPnpmStore(s); filepath.Base(store) == ".pnpm-store" {
		others = append(others, store)
	}
	for _, r := range redirects(s) {
		others = append(others, r.usual)
	}
	for name := range strings.FieldsSeq(toolHomes) {
		others = append(others, s.Home+"/"+name)
	}
	for name := range strings.FieldsSeq(folderVariables) {
		others = append(others, s.Getenv(name))
	}

	var paths fspath.Resolver
	found := map[string]bool{}
	for i, dir := range slices.Concat(standard, others) {
		if !filepath.IsAbs(dir) {
			continue
		}
		info, err := fspath.Stat(dir)
		canBeMade := i < len(standard) && os.IsNotExist(err) && fspath.Writable(filepath.Dir(dir))
		if !canBeMade && (err != nil || !isUsersFolder(info)) {
			continue
		}
		if dir, _ = paths.Resolve(dir); !policy.Within(s.Home, dir) {
			found[dir] = true
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(found)), func(dir string) bool { return policy.Below(dir, found) })
}

// hasMicromamba finds a tool that is a single file, and so has no folder until its
// first environment. It fails unless it can list that in ~/.conda.
func hasMicromamba(s project.Dirs) bool {
	return s.Getenv("MAMBA_EXE") != "" || slices.ContainsFunc(filepath.SplitList(s.Getenv("PATH")), func(dir string) bool { return exists(dir + "/micromamba") })
}

// isUsersFolder is false for one that all users share, even if root runs this.
func isUsersFolder(info fspath.Info) bool {
	shared := info.Mode&fs.ModeSticky != 0 && info.Mode&0o002 != 0
	return info.IsDir() && !shared && info.IsUsers()
}

// Command is the one that is about to run.
type Command struct {
	Text      string
	UsersEnv  []string // as it would be outside
	InSession bool     // what it starts in the background stays
}

// Needs is all that Caches goes by of a command. Most commands have the same.
type Needs struct {
	NewVersions bool // of Go modules
	InSession   bool
}

// Needs returns those of the command.
func (c Command) Needs() Needs { return Needs{asksForNewVersions(c.Text), c.InSession} }

// Caches tells tools where their caches are, which depends on the layers of the final
// policy p. s.Env is the command's environment so far. The result has no rules, and
// its files are to be shown in the layers.
func Caches(s project.Dirs, p *policy.Policy, c Needs) (Result, error) {
	return build(s, p, s.Env, func(b *builder) {
		for _, r := range redirects(s) {
			if dir := b.usualOrPrivate(r.usual, r.private); r.variable == "npm_config_cache" {
				b.setNpm("cache", dir)
			} else {
				b.set(r.variable, dir)
			}
		}
		if b.usable(cacheHome(s)) && !b.privateCacheHomeUsed() {
			b.set("XDG_CACHE_HOME", cacheHome(s))
		} else {
			b.set("XDG_CACHE_HOME", s.Cache)
			b.shareInstalled()
		}
		b.golang(c)
		b.node()
		b.python()
		b.cargo()
		b.maven()
		b.gradle(c)
		if p.Abilities.MacOS {
			b.macOS()
		}
	})
}

// usable reports whether a tool can keep to its usual folder: that is in a layer, or
// the user has made it writable, and not merely along with all of home.
func (b *builder) usable(dir string) bool {
	if !filepath.IsAbs(dir) {
		return false
	}
	dir, _ = b.paths.Resolve(dir)
	v := b.matcher().Write(dir)
	if v.Allowed() {
		return v.Rule.Glob == "" && !policy.Within(b.dirs.Home, v.Rule.Base)
	}
	return v.Cause == policy.CauseOutside && policy.InLayer(b.policy.Layers, dir)
}

// filled reports whether a tool has put something in one of these private folders.
// It then goes on using them, since the project's files may refer to them.
func (b *builder) filled(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return len(b.cache.list(name, 1)) > 0 })
}

func (b *builder) usualOrPrivate(usual, private string) string {
	if b.usable(usual) && !b.filled(private) {
		return usual
	}
	return b.private(private)
}

// privateCacheHomeUsed reports whether the private folder has served as XDG_CACHE_HOME.
func (b *builder) privateCacheHomeUsed() bool {
	own := strings.Fields("npm bun pip uv uv-tools uv-python go go-build go-telemetry ccache cargo maven gradle yarn yarn-global config")
	return slices.ContainsFunc(b.cache.list(".", len(own)+1), func(name string) bool {
		name, _, _ = strings.Cut(name, ".")
		return !slices.Contains(own, name)
	})
}

// shareInstalled serves the tools that install programs in the cache folder, where
// commands get another.
func (b *builder) shareInstalled() {
	cache := cacheHome(b.dirs)
	for _, browser := range [...][2]string{{"PLAYWRIGHT_BROWSERS_PATH", "ms-playwright"}, {"CYPRESS_CACHE_FOLDER", "Cypress"}} {
		if dir := filepath.Join(cache, browser[1]); exists(dir) {
			b.prefer(browser[0], dir)
		}
	}

	corepack := cmp.Or(b.get("COREPACK_HOME"), cache+"/node/corepack")
	dir := b.usualOrPrivate(corepack, "node/corepack")
	if b.set("COREPACK_HOME", dir); dir != corepack {
		b.check(b.cache.shareMatches("node/corepack", corepack, "v1/*/*"))
		b.follow("node/corepack/lastKnownGood.json", corepack+"/lastKnownGood.json")
	}

	// The database names the user's clones by their absolute paths.
	hooks := cmp.Or(b.get("PRE_COMMIT_HOME"), cache+"/pre-commit")
	dir = b.usualOrPrivate(hooks, "pre-commit")
	if b.set("PRE_COMMIT_HOME", dir); dir != hooks {
		b.follow("pre-commit/db.db", hooks+"/db.db")
	}
}

// follow copies a file of the user's to the private folder, unless the copy is newer.
func (b *builder) follow(name, source string) {
	if theirs, exists := fspath.Modified(source); !exists || b.cache.modified(name).After(theirs) {
		return
	}
	if content, ok := readForCopy(b.policy, source); ok {
		b.check(b.cache.file(name, content))
	}
}
