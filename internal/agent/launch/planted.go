package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// linksOut returns the links in an agent's state that lead out of it, with their targets.
func (n Needs) linksOut() map[string]string {
	var places []string
	for _, path := range slices.Concat(n.Folders, n.Files) {
		dir := fspath.Real(filepath.Dir(path))
		names, _ := fs.Glob(os.DirFS(dir), filepath.Base(path)) // the patterns are well formed
		places = append(places, Under(dir, names...)...)
	}
	links := map[string]string{}
	for _, place := range places {
		_ = filepath.WalkDir(place, func(path string, entry fs.DirEntry, err error) error { // it returns no error
			if err == nil && entry.Type() == fs.ModeSymlink {
				target := fspath.Real(path)
				if !slices.ContainsFunc(places, func(place string) bool { return policy.Within(target, place) }) {
					links[path] = target
				}
			}
			return nil
		})
	}
	return links
}

// removePlantedLinks removes the links out of its state that a confined agent has made.
// Run unconfined, it would write its history or its login through them.
func (l *Launch) removePlantedLinks(before map[string]string) (err error) {
	for path, target := range l.Needs.linksOut() {
		if before[path] != target {
			fmt.Fprintf(os.Stderr, "deadbolt: removing the link %s, which leads out of %s's state to %s\n", report.Escape(path), l.Agent.Title, report.Escape(target))
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
