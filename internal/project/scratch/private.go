// Package scratch keeps track of the projects' temp and cache folders: it holds
// them for a run, measures them, and clears those that no run holds.
//
// Beside each folder, where no command can write, is a label that names the
// project. Runs share a lock on it. The folder itself would not do, since
// commands may lock that.
package scratch

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

const (
	labelSuffix  = ".project"
	labelHeader  = "deadbolt project 1\n"
	layersSuffix = ".layers"
	trashSuffix  = ".clearing-" // and a random ending
)

// errInUse says that a running command holds a folder.
var errInUse = errors.New("a running command uses it; see deadbolt ps")

// Project is the folders of one project.
type Project struct {
	Path  string `json:"project"` // empty if no label says
	Cache Folder `json:"cache"`
	Temp  Folder `json:"temp"`
}

// Folder need not exist.
type Folder struct {
	Path    string `json:"path"`
	Bytes   int64  `json:"bytes"`             // on disk
	Partial bool   `json:"partial,omitempty"` // a part could not be read
}

// Layers returns the folder for the changes in a project's layers. It counts as a part
// of the cache folder, but commands cannot reach it.
func Layers(s project.Dirs) string { return s.Cache + layersSuffix }

// Hold makes the project's folders, and keeps Clear away until release.
func Hold(s project.Dirs) (release func(), err error) {
	var labels []lease.Lease
	release = func() {
		for _, label := range labels {
			label.Release()
		}
	}
	for _, dir := range [...]string{s.Temp, s.Cache} {
		var label lease.Lease
		if err = project.MakePrivate(filepath.Dir(dir)); err == nil {
			label, err = holdLabel(dir+labelSuffix, labelHeader+s.Project)
		}
		if err == nil {
			labels = append(labels, label)
			err = project.MakePrivate(dir)
		}
		if err != nil {
			release()
			return nil, err
		}
	}
	s.RecordRoots()
	return release, nil
}

// List measures this project or, with all, every project that has
// folders in the same places. The largest comes first.
func List(s project.Dirs, all bool) ([]Project, error) {
	caches, temps := filepath.Dir(s.Cache), filepath.Dir(s.Temp)
	inCaches, cachesErr := names(caches)
	inTemps, tempsErr := names(temps)
	if err := errors.Join(cachesErr, tempsErr); err != nil {
		return nil, err
	}
	ids := []string{s.ID()}
	if all {
		ids = nil
		for _, name := range slices.Concat(inCaches, inTemps) {
			if id, ok := projectID(name); ok && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	projects := []Project{}
	for _, id := range ids {
		p := Project{Cache: measure(caches, inCaches, id), Temp: measure(temps, inTemps, id)}
		if p.Path = cmp.Or(labelOf(p.Cache.Path), labelOf(p.Temp.Path)); id == s.ID() {
			p.Path = s.Project
		}
		projects = append(projects, p)
	}
	slices.SortStableFunc(projects, func(a, b Project) int {
		return cmp.Compare(b.Cache.Bytes+b.Temp.Bytes, a.Cache.Bytes+a.Temp.Bytes)
	})
	return projects, nil
}

// names lists the parent of private folders, if it is a real folder of this user's.
func names(parent string) ([]string, error) {
	if _, err := os.Lstat(parent); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err := project.MakePrivate(parent); err != nil {
		return nil, err
	}
	dir, err := os.Open(parent)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	all, err := dir.Readdirnames(0)
	slices.Sort(all)
	return all, err
}

// projectID recognises a project's folder, its label, and what an interrupted
// Clear has left of it.
func projectID(name string) (string, bool) {
	id, _, _ := strings.Cut(strings.TrimSuffix(strings.TrimSuffix(name, labelSuffix), layersSuffix), trashSuffix)
	return id, len(id) == len(project.Dirs{}.ID()) && strings.Trim(id, "0123456789abcdef") == ""
}

func measure(parent string, entries []string, id string) Folder {
	f := Folder{Path: filepath.Join(parent, id)}
	for _, name := range entries {
		if name == id || name == id+layersSuffix || strings.HasPrefix(name, id+trashSuffix) {
			bytes, whole := treeSize(filepath.Join(parent, name))
			f.Bytes, f.Partial = f.Bytes+bytes, f.Partial || !whole
		}
	}
	return f
}

func labelOf(dir string) string {
	content, _ := os.ReadFile(dir + labelSuffix) // the project is then unknown
	if root, ok := strings.CutPrefix(string(content), labelHeader); ok && (project.Dirs{Project: root}).ID() == filepath.Base(dir) {
		return root
	}
	return ""
}

// Clear removes a folder that List has found, unless it is in use. The folder
// is first moved aside, so that a new run neither waits nor sees half of it.
func (f Folder) Clear() error {
	parent, id := filepath.Dir(f.Path), filepath.Base(f.Path)
	if _, err := os.Lstat(parent); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := moveAside(f.Path); err != nil {
		return err
	}
	entries, err := names(parent)
	for _, name := range entries {
		if strings.HasPrefix(name, id+trashSuffix) {
			err = errors.Join(err, RemoveTree(filepath.Join(parent, name)))
		}
	}
	return err
}
