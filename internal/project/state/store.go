package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Store is one file of choices.
type Store struct {
	Folder string // whose choices they are; empty for those of every project
	asker  project.Dirs
}

// Own returns the store of the project's own folder.
func Own(s project.Dirs) Store { return Store{s.Project, s} }

// Repository returns the store of the main checkout, whose subfolders and linked
// work trees use its grants, except those to write. Outside a repository it is
// the project's own.
func Repository(s project.Dirs) Store {
	_, main := repo.Checkouts(s.Project, s.Home)
	return Store{main, s}
}

// Global returns the store of the grants for every project.
func Global(s project.Dirs) Store { return Store{"", s} }

// Stores returns those that apply to the project, widest first. Its own is last.
func Stores(s project.Dirs) []Store {
	if shared := Repository(s); shared.Inherited() {
		return []Store{Global(s), shared, Own(s)}
	}
	return []Store{Global(s), Own(s)}
}

// Inherited reports whether the store is that of another folder of the repository.
func (st Store) Inherited() bool { return st.Folder != "" && st.Folder != st.asker.Project }

// String says where the store's grants apply.
func (st Store) String() string {
	if st.Folder == "" {
		return "every project"
	}
	return report.Escape(st.Folder)
}

func (st Store) owner() project.Dirs {
	s := st.asker
	s.Project = st.Folder
	return s
}

// File returns the store's path.
func (st Store) File() string {
	if st.Folder == "" {
		return filepath.Join(st.asker.State, "global", "choices.json")
	}
	return filepath.Join(dir(st.owner()), "choices.json")
}

// checkPlace fails if the asker's or the owner's commands could have written the store.
func (st Store) checkPlace() error {
	if err := outsideProject(st.asker); err != nil || !st.Inherited() {
		return err
	}
	return outsideProject(st.owner())
}

// Snapshot is what a store held when it was read.
type Snapshot struct {
	Store
	Choices Choices
	Text    []byte // nil if nothing is stored
}

// Read returns what is stored now.
func (st Store) Read() (Snapshot, error) {
	data, err := fspath.Read(st.File(), math.MaxInt)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return Snapshot{Store: st}, nil
	}
	if err != nil {
		return Snapshot{}, explain(err)
	}
	if err := st.checkPlace(); err != nil {
		return Snapshot{}, err
	}
	var content stored
	err = json.Unmarshal(data, &content)
	switch {
	case content.Version > version:
		err = fmt.Errorf("format version %d is newer than this deadbolt knows: upgrade deadbolt", content.Version)
	case err != nil:
		err = fmt.Errorf("damaged (%w): mend it, or delete it to forget the grants for %s", err, st)
	case content.Version != version:
		err = fmt.Errorf("no format version: mend it, or delete it to forget the grants for %s", st)
	case content.Project != report.Escape(st.Folder):
		err = fmt.Errorf("belongs to another project, %s", report.Escape(content.Project))
	}
	if err != nil {
		return Snapshot{}, fmt.Errorf("%s: %w", report.Escape(st.File()), err)
	}
	return Snapshot{st, content.Choices, data}, nil
}

// Update applies edit to the stored choices. Writers take turns and readers
// see the old file or the new. If edit fails, nothing changes.
func (st Store) Update(edit func(*Choices) error) error {
	if err := st.checkPlace(); err != nil {
		return err
	}
	unlock, err := lock(filepath.Dir(st.File()), "choices.lock")
	if err != nil {
		return explain(err)
	}
	defer unlock()
	now, err := st.Read()
	if err != nil {
		return err
	}
	if err := edit(&now.Choices); err != nil {
		return err
	}
	next, err := st.Holding(now.Choices)
	if err != nil {
		return err
	}
	return explain(replace(st.File(), next.Text))
}

// Holding returns the store as it would be with choices in it.
func (st Store) Holding(choices Choices) (Snapshot, error) {
	data, err := json.MarshalIndent(stored{version, report.Escape(st.Folder), choices}, "", "  ")
	if len(data) >= maxChoicesSize {
		return Snapshot{}, fmt.Errorf("too many grants to remember for %s", st)
	}
	return Snapshot{st, choices, append(data, '\n')}, err
}
