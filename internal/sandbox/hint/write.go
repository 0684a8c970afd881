package hint

import (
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
	if c.isScratch(d) {
		d.Rule += ", unlike $TMPDIR"
		if d.Remedy = report.Advise("use $TMPDIR"); c.Mounts() && policy.Within(d.Target, "/tmp") {
			d.Remedy = report.Allow(report.GrantTmp)
		}
		return d
	}
	needsFolder := !slices.Equal(d.Remedy.Values, []string{d.Target})
	named := c.namedAbove(d.Target)
	top, _ := repo.Checkouts(c.Dirs.Project, c.Dirs.Home)
	switch {
	case named != "" && named != d.Target:
		d.Remedy = report.Allow(report.GrantWrite, named)
	case named != "" && !needsFolder:
	case policy.Within(d.Target, top):
		// A workspace's tools write a lock file, a store and temp files all over it.
		d.Rule += ", in the rest of the repository"
		d.Remedy = report.Allow(report.GrantWrite, top)
	case !needsFolder && !exists(d.Target) && looksRandom(filepath.Base(d.Target)):
		d.Remedy = c.folderRemedy(policy.Parent(d.Target))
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
