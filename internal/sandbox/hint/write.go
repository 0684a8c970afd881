package hint

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// refineWrite is for a write outside the writable folders. The engine's remedy
// names the target or, if the call makes or replaces a name, its folder.
func (c *Command) refineWrite(d report.Denial) report.Denial {
	top, _ := repo.Checkouts(c.Dirs.Project, c.Dirs.Home)
	if isPnpmProbe(d.Target) && !policy.Within(d.Target, top) {
		return report.Denial{}
	}
	if c.isScratch(d) {
		d.Rule += ", unlike $TMPDIR"
		if d.Remedy = report.Advise("use $TMPDIR"); c.Mounts() && policy.Within(d.Target, "/tmp") {
			d.Remedy = report.Allow(report.GrantTmp)
		}
		return d
	}
	needsFolder := !slices.Equal(d.Remedy.Values, []string{d.Target})
	named := c.namedAbove(d.Target)
	switch whole := cmp.Or(c.repositoryAround(d.Target), c.toolFolder(d.Target)); {
	case whole != "" && named == "" && !policy.Within(d.Target, top):
		d.Remedy = c.folderRemedy(whole)
	case named != "" && named != d.Target:
		d.Remedy = report.Allow(report.GrantWrite, named)
	case named != "" && c.runsAny("zip ar"): // they fill a temp file beside it
		d.Remedy = c.folderRemedy(policy.Parent(d.Target))
	case named != "" && !needsFolder:
	case named != "" && !d.Narrower.IsZero():
		d.Remedy = d.Narrower
	case policy.Within(d.Target, top):
		// A workspace's tools write a lock file, a store and temp files all over it.
		d.Rule += ", in the rest of the repository"
		d.Remedy = report.Allow(report.GrantWrite, top)
	case !needsFolder && !exists(d.Target) && looksRandom(filepath.Base(d.Target)):
		d.Remedy = c.folderRemedy(policy.Parent(d.Target))
	}
	// The kernel names a read-only mount before it looks at a folder's owner.
	needed := policy.Parent(d.Target)
	if d.Remedy.Grant != "" {
		needed = d.Remedy.Values[0]
	}
	if isAnothers(needed) {
		d.Rule, d.Remedy = d.Rule+", and your account could not write there without the sandbox either", report.Remedy{}
	}
	return d
}

// isPnpmProbe matches the file with which pnpm tries each folder above the project.
func isPnpmProbe(path string) bool {
	matches, _ := regexp.MatchString(`/_tmp_\d+_[0-9a-f]{32}$`, path)
	return matches
}

// isAnothers reports whether the user can neither write path nor change that.
func isAnothers(path string) bool {
	info, err := fspath.Stat(path)
	return !fspath.Writable(path) && (err != nil || !info.IsUsers())
}

// repositoryAround returns the repository in whose git folder target lies. Git
// writes objects, refs and locks all over that, and the work tree along with it.
func (c *Command) repositoryAround(target string) string {
	for dir := policy.Parent(target); !policy.Within(c.Dirs.Home, dir); dir = policy.Parent(dir) {
		switch {
		case !exists(dir+"/HEAD") || !isFolder(dir+"/objects"):
		case filepath.Base(dir) == ".git" && !policy.Within(c.Dirs.Home, policy.Parent(dir)):
			return policy.Parent(dir)
		default:
			return dir
		}
	}
	return ""
}

// toolFolder returns the folder under home that holds target and belongs to one
// program, which would otherwise be denied its files one by one.
func (c *Command) toolFolder(target string) string {
	const shared = ".local/share/ .local/state/ .local/lib/ .config/ .cache/ Library/Caches/ Library/Logs/ Library/Preferences/"
	path, inHome := strings.CutPrefix(target, c.Dirs.Home+"/")
	if !inHome {
		return ""
	}
	for _, dir := range append(strings.Fields(shared), "Library/Application Support/", ".") {
		if rest, ok := strings.CutPrefix(path, dir); ok {
			name, _, nested := strings.Cut(rest, "/")
			if folder := c.Dirs.Home + "/" + dir + name; nested && dir+name != ".local" && !policy.Within(c.Dirs.Project, folder) {
				return folder
			}
			break
		}
	}
	return ""
}

// refineProfile is for a browser that turns to the user's own profile.
func (c *Command) refineProfile(d report.Denial) report.Denial {
	if c.namedAbove(d.Target) == "" {
		d.Remedy = report.Advise("give the browser a profile of its own, as with --user-data-dir=$TMPDIR/profile")
	}
	return d
}

func (c *Command) folderRemedy(dir string) report.Remedy {
	if policy.Within(c.Dirs.Home, dir) {
		return report.Advise("run this outside the sandbox, since it needs all of " + report.Quote(dir))
	}
	return report.Allow(report.GrantWrite, dir)
}

// isScratch reports whether the target is a new name in a shared temp folder.
// What is there already is somebody's data, which the project's own would not hold.
func (c *Command) isScratch(d report.Denial) bool {
	for _, shared := range [...]string{"/tmp", "/var/tmp"} {
		shared = fspath.Real(shared)
		if d.Target == shared || policy.Parent(d.Target) == shared {
			return d.Target == shared || !exists(d.Target)
		}
	}
	return false
}

// namedAbove returns the nearest path at or above target that the command line
// names. One that holds the project or the home folder is far more than it needs.
func (c *Command) namedAbove(target string) (nearest string) {
	for _, path := range c.namedPaths() {
		tooWide := policy.Within(c.Dirs.Project, path) || policy.Within(c.Dirs.Home, path)
		if policy.Within(target, path) && !tooWide && len(path) > len(nearest) {
			nearest = path
		}
	}
	return nearest
}

// looksRandom reports whether a name is a temp file's, which the next try will not use.
func looksRandom(name string) bool {
	// A process ID or a time; mkstemp's letters; or a prefix that says so.
	random, _ := regexp.MatchString(`\d{4,}|[a-z][A-Z].*[a-z][A-Z]|\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z]+[A-Z]`, name)
	lower := strings.ToLower(name)
	return random || len(name) > len(".tmp") && (strings.HasPrefix(strings.TrimLeft(lower, "._"), "tmp") || strings.Contains(lower, ".tmp"))
}
