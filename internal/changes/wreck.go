//go:build linux || darwin

package changes

import (
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
)

const (
	// A command is told about if it destroys this many files that git does not have, or
	// some of them among manyFiles.
	muchWork  = 5
	manyFiles = 20

	maxCandidates = 2048
	maxGitFiles   = 64
)

// wreck notices, in a command's records, the loss of a repository or of much work.
type wreck struct {
	roots []string

	repository   string                // that was removed, even if another has taken its place
	heads        map[string]bool       // the git folders whose HEAD from before has been touched
	descriptions map[string]bool       // likewise
	removed      map[string]pack.State // the user's files that were, up to maxCandidates
	rewritten    map[string]pack.State // and those that were overwritten
	count        int
	reset        bool                   // git has moved a branch, so what is overwritten is not merely edited
	gitFiles     map[string]pack.Record // indexes and .git files, as the command found them
}

func (w *wreck) see(r *pack.Record) {
	dir, name := policy.Parent(r.Path), path.Base(r.Path)
	w.reset = w.reset || name == "ORIG_HEAD"
	if strings.HasSuffix(dir, "/.git") && generated(dir, w.roots) == "" {
		w.seeInGitFolder(r, dir, name)
	}
	switch {
	case r.Content == pack.NotNeeded:
	case isGitIndex(r.Path), name == ".git":
		if w.gitFiles == nil {
			w.gitFiles = map[string]pack.Record{}
		}
		if _, seen := w.gitFiles[r.Path]; !seen && len(w.gitFiles) < maxGitFiles {
			w.gitFiles[r.Path] = *r
		}
	case folded(r.Path, w.roots) != "":
	case r.Op == pack.Remove:
		w.count++
		w.removed = bounded(w.removed, r)
	default:
		w.rewritten = bounded(w.rewritten, r)
	}
}

// seeInGitFolder relies on git replacing HEAD but never removing it. A snapshot shows
// only that there is another, and then the description tells, which git writes once.
func (w *wreck) seeInGitFolder(r *pack.Record, dir, name string) {
	if w.heads == nil {
		w.heads, w.descriptions = map[string]bool{}, map[string]bool{}
	}
	switch old := r.Content != pack.NotNeeded; {
	case old && name == "HEAD":
		w.heads[dir] = true
	case old && name == "description":
		w.descriptions[dir] = true
	}
	removesHead := r.Op == pack.Remove && name == "HEAD"
	if w.heads[dir] && (removesHead || w.descriptions[dir]) {
		w.repository = dir
	}
}

func bounded(files map[string]pack.State, r *pack.Record) map[string]pack.State {
	if files == nil {
		files = map[string]pack.State{}
	}
	if len(files) < maxCandidates {
		files[r.Path] = r.State
	}
	return files
}

// verdict returns the line that a command ends with, if any.
func (w *wreck) verdict(r *Recording) string {
	var what string
	t := &tree{roots: w.roots}
	defer t.close()
	// Git removes a file before it writes it. A snapshot shows only the result.
	if w.reset && r.entry.Method == BySnapshot {
		for path, state := range w.rewritten {
			w.count, w.removed = w.count+1, bounded(w.removed, &pack.Record{Path: path, State: state})
		}
	}
	switch {
	case r.entry.Method == ByUndo:
		return ""
	case w.repository != "":
		what = "the git repository in " + policy.Parent(w.repository)
	case w.count < muchWork:
		return ""
	default:
		seen := len(w.removed)
		w.dropCommitted(r, t)
		lost := len(w.removed)
		if lost == 0 || lost < muchWork && w.count < manyFiles {
			return ""
		}
		if what = plural(lost, "file") + " with uncommitted work"; seen < w.count {
			what = "at least " + what
		}
	}
	back := "it"
	if r.entry.Incomplete {
		back = "what could be saved"
	}
	return fmt.Sprintf("this command removed %s; to get %s back: deadbolt undo %d", what, back, r.entry.Number)
}

// dropCommitted forgets the files that were as their work tree's index had them.
func (w *wreck) dropCommitted(r *Recording, t *tree) {
	for top, gitDir := range w.workTrees(r) {
		index := w.indexAsFound(r, t, gitDir+"/index")
		if index == nil {
			continue
		}
		for _, e := range index.Entries {
			file := top + "/" + e.Path
			if s := w.removed[file]; e.Matches(s.Size, s.Mtime/1e9) {
				delete(w.removed, file)
			}
		}
	}
}

// workTrees gives the git folders of the project's work tree, and of each linked one
// whose .git file the command has touched.
func (w *wreck) workTrees(r *Recording) map[string]string {
	gitDirs := map[string]string{}
	if own, ok := repo.Find(r.store.dirs.Project); ok {
		gitDirs[own.Top] = own.GitDir
	}
	asFound := gitrules.Disk{Real: path.Clean, Read: func(file string) []byte {
		const longest = 4096
		data, _ := io.ReadAll(io.LimitReader(r.saved(w.gitFiles[file]), longest)) // it then names no folder
		return data
	}}
	for file := range w.gitFiles {
		if path.Base(file) == ".git" {
			gitDirs[policy.Parent(file)] = asFound.Pointee(file)
		}
	}
	return gitDirs
}

// saved reads the content that a record of this command holds.
func (r *Recording) saved(record pack.Record) io.Reader {
	return content{file: r.journal, at: record.DataAt, size: record.DataSize}.reader()
}

func (w *wreck) indexAsFound(r *Recording, t *tree, path string) *gitindex.Index {
	if saved, ok := w.gitFiles[path]; ok {
		return readGitIndex(r.saved(saved))
	}
	file, err := t.read(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	return readGitIndex(file)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
