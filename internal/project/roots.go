package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
)

// TMPDIR and XDG_CACHE_HOME can differ from one terminal to the next. So that a
// run can hide what the others made, each folder that holds private folders has
// a link in this folder of the state.
const rootLinks = "private-roots.v1"

// RecordRoots notes where this project's private folders are. They must exist.
// Where the state cannot be written a run still starts, as it does without a log.
func (s Dirs) RecordRoots() {
	links := filepath.Join(s.State, rootLinks)
	for _, root := range s.ownRoots() {
		link := filepath.Join(links, Dirs{Project: root}.ID())
		if _, err := fspath.Lstat(link); err == nil || slices.Contains(s.defaultRoots(), root) {
			continue
		}
		s.forgetGoneRoots()
		if os.MkdirAll(links, 0o700) == nil {
			_ = os.Symlink(root, link) // another run may have been first
		}
	}
}

func (s Dirs) ownRoots() []string { return []string{filepath.Dir(s.Temp), filepath.Dir(s.Cache)} }

func (s Dirs) defaultRoots() []string {
	temp := tempsUnder("/tmp")
	return []string{temp, temp + "-cache", filepath.Join(fspath.Real(filepath.Join(s.Home, ".cache")), "deadbolt")}
}

func (s Dirs) recordedRoots() []string {
	links, _ := fspath.List(filepath.Join(s.State, rootLinks)) // absent until a variable is used
	var roots []string
	for _, link := range links {
		if root, err := fspath.Readlink(filepath.Join(s.State, rootLinks, link.Name)); err == nil {
			roots = append(roots, root)
		}
	}
	return roots
}

func (s Dirs) forgetGoneRoots() {
	for _, root := range s.recordedRoots() {
		if _, err := fspath.Lstat(root); errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(filepath.Join(s.State, rootLinks, Dirs{Project: root}.ID())) // a stale link is harmless
		}
	}
}

// OtherRoots returns the folders, apart from the parents of Temp and Cache, that
// hold private folders of other projects.
func (s Dirs) OtherRoots() []string {
	roots := append(s.defaultRoots(), s.recordedRoots()...)
	if temp := s.Getenv("TMPDIR"); isDefaultOnMacOS(temp) {
		roots = append(roots, tempsUnder(temp)) // where earlier versions made them
	}
	slices.Sort(roots)
	return slices.DeleteFunc(slices.Compact(roots), func(root string) bool {
		holdsOurs := slices.ContainsFunc([]string{s.Project, s.Temp, s.Cache}, func(dir string) bool {
			return strings.HasPrefix(dir+"/", root+"/")
		})
		return holdsOurs || !s.holdsOthers(root)
	})
}

// holdsOthers spares a TMPDIR inside the project, which commands must be able to remove.
func (s Dirs) holdsOthers(root string) bool {
	if info, err := fspath.Lstat(root); err != nil || !info.IsDir() {
		return false
	}
	const enough = 8                           // more than one project has
	names, _ := fspath.SomeNames(root, enough) // if it cannot be read, nor can a command read it
	return slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, s.ID()) })
}
