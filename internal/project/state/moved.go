package state

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// MovedIntoProject reports whether a variable has moved one of the user's
// files from usual, below the home folder, to a path that the project controls.
// What is there may have come with a clone, or from a command that ran without
// that variable; the usual place is protected in every run.
func MovedIntoProject(s project.Dirs, path, usual string) bool {
	if usual = filepath.Join(s.Home, usual); path == usual || policy.Within(s.Home, s.Project) {
		return false
	}
	var paths fspath.Resolver
	real, links := paths.Resolve(path)
	inProject := func(p string) bool { return policy.Within(p, s.Project) }
	return slices.ContainsFunc(append(links, real), inProject) && real != fspath.Real(usual)
}

// outsideProject fails if the project could have written the choices.
func outsideProject(s project.Dirs) error {
	if root := s.Dir("XDG_STATE_HOME", ".local/state"); MovedIntoProject(s, root+"/deadbolt", ".local/state/deadbolt") {
		return fmt.Errorf("XDG_STATE_HOME (%s) lies in the project, which must not hold its own grants: set it to a folder outside", report.Escape(root))
	}
	return nil
}
