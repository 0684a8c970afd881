//go:build linux

package plan

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// expand returns the existing matches of the patterns among rules, since a
// mount needs a path. Each base is walked once, however many patterns it has.
// For rules that close, it also returns a literal rule for each path that has
// to be closed with them.
func expand(rules []policy.PathRule, closing bool) (matches []string, implied []policy.PathRule) {
	byBase := map[string][]policy.PathRule{}
	for _, r := range rules {
		if r.Glob != "" {
			byBase[r.Base] = append(byBase[r.Base], r)
		}
	}
	w := walker{closing: closing}
	for base, globs := range byBase {
		w.first, w.naming = globs[0], policy.Naming(globs)
		w.walk(base, deepest(globs))
	}
	return w.matches, w.implied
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

type walker struct {
	first   policy.PathRule
	naming  func(string) *policy.PathRule
	closing bool
	matches []string
	implied []policy.PathRule
}

func (w *walker) imply(r policy.PathRule, path string) {
	r.Base, r.Glob = path, ""
	w.implied = append(w.implied, r)
}

func (w *walker) walk(dir string, depth int) {
	entries, err := os.ReadDir(dir)
	if w.closing && errors.Is(err, fs.ErrPermission) {
		// An earlier command may have locked the folder to keep its files from
		// this search, meaning to unlock it in this run.
		w.imply(w.first, dir)
	}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if r := w.naming(path); r != nil {
			w.matches = append(w.matches, path)
			if w.closing && e.Type() == fs.ModeSymlink {
				w.imply(*r, fspath.Real(path))
			}
		}
		if e.IsDir() && depth > 1 && !kernels(path) && path != "/sys" {
			w.walk(path, depth-1)
		}
	}
}

// kernels reports whether p is in a folder that the sandbox has its own of.
func kernels(p string) bool {
	return policy.Within(p, "/proc") || policy.Within(p, "/dev") && (p == shm || !policy.Within(p, shm))
}

const shm = "/dev/shm"
