package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// A pattern such as //**/.env or ~/**/.env could match anywhere on the disk,
// and reading it all would add seconds to every start. Such a pattern is searched
// in full in the project and the writable folders. Elsewhere the nearest folders
// come first, until the budget is spent.
const (
	searchBudget = 30_000 // in names
	folderCost   = 10     // opening a folder takes about as long as reading that many names
	detour       = 3      // extra distance of a folder that seldom holds the user's own work
)

// findMatches looks for what the patterns match now, wherever the engine needs
// a path for a mount because it does not judge each access.
func (c *Config) findMatches(p *policy.Policy) {
	s := search{home: c.Dirs.Home, project: c.Dirs.Project, roots: p.Files.Roots(), policy: p, budget: cmp.Or(c.searchBudget, searchBudget)}
	f := &p.Files
	if !p.Abilities.ChecksReads {
		s.list(f.AllowRead)
		f.DenyRead = append(f.DenyRead, s.closingList(f.DenyRead)...)
	}
	if !p.Abilities.ChecksWrites {
		s.list(f.AllowWrite)
		f.DenyWrite = append(f.DenyWrite, s.closingList(f.DenyWrite)...)
		f.Protect = append(f.Protect, s.closingList(f.Protect)...)
	}
}

type search struct {
	home, project string
	roots         []string
	budget        int
	policy        *policy.Policy // gets the matches
}

// closingList is list for rules that close. It returns a literal rule for each
// path that has to be closed with their matches.
func (s search) closingList(rules []policy.PathRule) []policy.PathRule {
	var implied []policy.PathRule
	for _, w := range s.list(rules) {
		implied = append(implied, w.implied...)
		if w.cutShort {
			s.policy.PartlySearched = append(s.policy.PartlySearched, w.globs...)
		}
	}
	return implied
}

// list searches for the patterns among rules. Each base is walked once, however
// many patterns it has.
func (s search) list(rules []policy.PathRule) []*walker {
	byBase := map[string][]policy.PathRule{}
	for _, r := range rules {
		if r.Glob != "" {
			byBase[r.Base] = append(byBase[r.Base], r)
		}
	}
	var walkers []*walker
	for _, base := range slices.Sorted(maps.Keys(byBase)) {
		var endless, rest []policy.PathRule
		for _, r := range byBase[base] {
			if policy.Within(s.home, base) && strings.Contains(r.Glob, "**") {
				endless = append(endless, r)
			} else {
				rest = append(rest, r)
			}
		}
		if rest != nil {
			w := s.walker(rest)
			w.walk(base, deepest(rest))
			walkers = append(walkers, w)
		}
		if endless != nil {
			w := s.walker(endless)
			w.walkNearest(base)
			walkers = append(walkers, w)
		}
	}
	return walkers
}

func deepest(globs []policy.PathRule) int {
	depth := 0
	for _, r := range globs {
		if strings.Contains(r.Glob, "**") {
			return math.MaxInt
		}
		depth = max(depth, strings.Count(r.Glob, "/")+1)
	}
	return depth
}

// walker searches for patterns that share a base.
type walker struct {
	search
	globs  []policy.PathRule
	naming func(string) *policy.PathRule

	implied  []policy.PathRule
	cutShort bool
}

func (s search) walker(globs []policy.PathRule) *walker {
	return &walker{search: s, globs: globs, naming: policy.Naming(globs)}
}

func (w *walker) imply(r policy.PathRule, path string) {
	r.Base, r.Glob, r.Found = path, "", true
	w.implied = append(w.implied, r)
}

// read notes the matches in dir, and returns its folders and how many names it has.
func (w *walker) read(dir string) (folders []string, names int) {
	entries, err := fspath.List(dir)
	if errors.Is(err, fs.ErrPermission) && !w.isRightOfWay(dir) {
		// An earlier command may have locked the folder to keep its files from
		// this search, meaning to unlock it in this run.
		w.imply(w.globs[0], dir)
	}
	prefix := strings.TrimSuffix(dir, "/") + "/"
	for _, e := range entries {
		path := prefix + e.Name
		if r := w.naming(path); r != nil {
			w.policy.Matches = append(w.policy.Matches, path)
			if e.Type == fs.ModeSymlink {
				w.imply(*r, fspath.Real(path))
			}
		}
		if e.Type.IsDir() && !holdsNoFiles(path) {
			folders = append(folders, path)
		}
	}
	return folders, len(entries)
}

// isRightOfWay reports whether dir is somebody else's folder on the way to the
// project or home, as a /home that only its owner may list is.
func (w *walker) isRightOfWay(dir string) bool {
	onTheWay := policy.Within(policy.Parent(w.project), dir) || policy.Within(policy.Parent(w.home), dir)
	return onTheWay && fspath.Locked(dir) == ""
}

// holdsNoFiles reports whether dir is one of the kernel's views of itself.
func holdsNoFiles(dir string) bool { return dir == "/proc" || dir == "/sys" || dir == "/dev" }

func (w *walker) walk(dir string, depth int) {
	folders, _ := w.read(dir)
	for _, folder := range folders {
		if depth > 1 {
			w.walk(folder, depth-1)
		}
	}
}

// walkNearest searches a base that is the home folder or above it.
func (w *walker) walkNearest(base string) {
	seen := map[string]bool{}
	for _, root := range slices.Sorted(slices.Values(append([]string{w.project}, w.roots...))) {
		if policy.Within(root, base) && !policy.Within(w.home, root) && !seen[root] && !policy.Below(root, seen) {
			seen[root] = true
			w.walk(root, math.MaxInt)
		}
	}
	byDistance := map[int][]string{}
	add := func(dir string, distance int) {
		if !seen[dir] && policy.Within(dir, base) {
			seen[dir], byDistance[distance] = true, append(byDistance[distance], dir)
		}
	}
	add(w.home, 0)
	for _, dir := range append([]string{w.project, w.home}, w.roots...) {
		for ; dir != "/"; dir = policy.Parent(dir) {
			add(policy.Parent(dir), 0)
		}
	}
	for distance, left := 0, w.budget; len(byDistance) > 0; distance++ {
		for _, dir := range byDistance[distance] {
			if left <= 0 {
				w.cutShort = true
				return
			}
			folders, names := w.read(dir)
			left -= folderCost + names
			for _, folder := range folders {
				add(folder, distance+w.step(folder))
			}
		}
		delete(byDistance, distance)
	}
}

// step is the distance from a folder's parent to it.
func (w *walker) step(dir string) int {
	name := filepath.Base(dir)
	system := policy.Parent(dir) == "/" && !slices.Contains([]string{"etc", "home", "opt", "srv"}, name)
	if system || name[0] == '.' || name == "node_modules" {
		return 1 + detour
	}
	return 1
}

// SearchWarnings names the patterns of a final policy that may have matches which
// no mount covers, one line each.
func SearchWarnings(p *policy.Policy) []string {
	var lines []string
	for _, r := range p.PartlySearched {
		lines = append(lines, report.Escape(fmt.Sprintf(
			"%s: %s holds in the project, the writable folders and the folders nearest to them, since searching all of %s at each start would take too long; "+
				"a rule for a narrower folder, such as ~/work/%s, is searched in full", r.Source, r, r.Base, r.Glob)))
	}
	return lines
}
