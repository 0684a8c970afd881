//go:build linux

package known

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
)

const (
	maxCommits = 10_000 // of the history that is searched, nearest to the tips first
	maxFile    = 16 << 20
)

func modeOf(mode fs.FileMode) uint32 {
	if mode&0o100 != 0 {
		return gitindex.ModeExecutable
	}
	return gitindex.ModeFile
}

// concerns reports whether e is at or below one of the names, or a folder above one.
func concerns(e gitindex.Entry, names []string) bool {
	folder := e.Mode == gitindex.ModeTree
	at := strings.TrimSuffix(e.Path, "/") // as a sparse index spells a folder
	return slices.ContainsFunc(names, func(name string) bool {
		return policy.Within(at, name) || folder && (at == "" || policy.Within(name, at))
	})
}

// walk visits the files in a folder that concern the names, except those seen before.
func (r *repository) walk(folder gitindex.Entry, names []string, seen map[key]bool, visit func(gitindex.Entry)) error {
	entries, err := r.objects.Tree(folder.ID)
	for _, e := range entries {
		if folder.Path != "" {
			e.Path = strings.TrimSuffix(folder.Path, "/") + "/" + e.Path
		}
		if !concerns(e, names) || seen[keyOf(e)] {
			continue
		}
		if seen[keyOf(e)] = true; len(seen) > maxKeys {
			return errors.New("too many files at protected names")
		}
		if e.Mode != gitindex.ModeTree {
			visit(e)
		} else if err := r.walk(e, names, seen, visit); err != nil {
			return err
		}
	}
	return err
}

func (r *repository) walkCommit(name string, names []string, seen map[key]bool, visit func(gitindex.Entry)) (hostgit.Commit, error) {
	if err := r.wake(); err != nil {
		return hostgit.Commit{}, err
	}
	commit, err := r.objects.Commit(name)
	if err != nil {
		return commit, err
	}
	return commit, r.walk(gitindex.Entry{Mode: gitindex.ModeTree, ID: commit.Tree}, names, seen, visit)
}

// added lists the files at the names that a move adds or changes.
func (r *repository) added(m move, names []string) (files []gitindex.Entry, err error) {
	seen := map[key]bool{}
	if m.from != "" {
		if _, err := r.walkCommit(m.from, names, seen, func(gitindex.Entry) {}); err != nil {
			return nil, err
		}
	}
	_, err = r.walkCommit(m.to, names, seen, func(e gitindex.Entry) { files = append(files, e) })
	return files, err
}

// holding returns the repository in whose work tree the protected path lies, and
// the path as git spells it.
func (v *Visit) holding(file string) (*repository, string) {
	for _, r := range v.repositories {
		name, below := strings.CutPrefix(file, r.Top+"/")
		if below && concerns(gitindex.Entry{Path: name}, r.names) && r.load() == nil && r.record.Identity != "" {
			return r, name
		}
	}
	return nil, ""
}

// sharing is holding for a path in another work tree of a repository, which has the same history.
func (v *Visit) sharing(file string) (*repository, string) {
	other, ok := repo.Find(policy.Parent(file))
	i := slices.IndexFunc(v.repositories, func(r *repository) bool { return r.Common == other.Common })
	if !ok || other.Doubt != nil || i < 0 {
		return nil, ""
	}
	if r, name := v.holding(v.repositories[i].Top + strings.TrimPrefix(file, other.Top)); r == v.repositories[i] {
		return r, name
	}
	return nil, ""
}

// HasInOtherWorkTree is Has for a path in a further work tree of a repository, even
// once that has lost its .git file.
func (v *Visit) HasInOtherWorkTree(file string, mode fs.FileMode, data []byte) bool {
	for _, r := range v.repositories {
		for _, top := range r.others {
			if name, below := strings.CutPrefix(file, top+"/"); below {
				return v.Has(r.Top+"/"+name, mode, data)
			}
		}
	}
	return false
}

// Has reports whether the user had this content in a regular file at that path.
func (v *Visit) Has(file string, mode fs.FileMode, data []byte) bool {
	r, name := v.holding(file)
	if r == nil {
		r, name = v.sharing(file)
	}
	if r == nil {
		return false
	}
	ids := hostgit.BlobIDs(hostgit.FormatOf(r.Common), data)
	if !hostgit.IgnoresLineEnds(name) {
		ids = ids[:1]
	}
	recorded := func(id string) bool {
		return r.record.Known[keyOf(gitindex.Entry{Path: name, Mode: modeOf(mode), ID: id})]
	}
	if slices.ContainsFunc(ids, recorded) {
		return true
	}
	if concerns(gitindex.Entry{Path: name}, r.record.Walked) || !slices.ContainsFunc(ids, r.stores) {
		return false
	}
	r.walkHistory()
	return r.record != nil && slices.ContainsFunc(ids, recorded)
}

func (r *repository) stores(id string) bool {
	if r.wake() != nil {
		return false
	}
	_, err := r.objects.Read(id)
	return err == nil
}

// walkHistory makes known all that the roots lead to. It is put off until some
// content could be there, and done once.
func (r *repository) walkHistory() {
	queue, queued, seen := slices.Clone(r.record.Roots), map[string]bool{}, map[key]bool{}
	var files []gitindex.Entry
	for ; len(queue) > 0 && len(queued) < maxCommits; queue = queue[1:] {
		if queued[queue[0]] {
			continue
		}
		queued[queue[0]] = true
		commit, err := r.walkCommit(queue[0], r.names, seen, func(e gitindex.Entry) { files = append(files, e) })
		if err != nil && !errors.Is(err, hostgit.ErrMissing) {
			break
		}
		queue = append(queue, commit.Parents...)
	}
	if unlock, err := r.folder.Lock(); err == nil {
		defer unlock()
		// Another sandbox may have searched for other names meanwhile.
		if r.record = nil; r.load() != nil {
			return
		}
		defer func() { _ = r.folder.Write(recordFile, r.record) }() // else it is searched again
	}
	for _, e := range files {
		r.record.addKnown(e)
	}
	r.record.Walked = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.record.Walked, r.names))))
}

// Lacks reports whether removing a file only follows the user's own history: git
// keeps the content, and neither HEAD nor the user's commits that it builds on have the file.
func (v *Visit) Lacks(file string, mode fs.FileMode, data []byte) bool {
	r, name := v.holding(file)
	if r == nil {
		return false
	}
	if files, err := r.added(move{to: "HEAD"}, []string{name}); err != nil || len(files) > 0 {
		return false
	}
	if !v.Has(file, mode, data) && !r.stashed(name, data) {
		return false
	}
	bases := r.usersBases()
	return len(bases) > 0 && !slices.ContainsFunc(bases, func(base string) bool {
		files, err := r.added(move{to: base}, []string{name})
		return err != nil || len(files) > 0
	})
}

func (r *repository) stashed(name string, data []byte) bool {
	if r.wake() != nil {
		return false
	}
	ids := hostgit.BlobIDs(hostgit.FormatOf(r.Common), data)
	return slices.ContainsFunc(r.stashMoves("refs/stash"), func(m move) bool {
		files, _ := r.added(m, []string{name})
		return len(files) == 1 && slices.Contains(ids, files[0].ID)
	})
}

// usersBases returns HEAD if it is one of the user's commits, or else those of the
// user's on which it builds.
func (r *repository) usersBases() []string {
	if r.bases != nil {
		return r.bases
	}
	var input strings.Builder
	for _, id := range slices.Concat(r.record.Roots, r.record.Commits) {
		input.WriteString("^" + id + "\n")
	}
	out, err := r.git.Output(r.GitDir, input.String(), "rev-list", "--ignore-missing", "--boundary", "HEAD", "--stdin")
	if err == nil && out == "" {
		r.bases = []string{"HEAD"}
	}
	for line := range strings.FieldsSeq(out) {
		if id, boundary := strings.CutPrefix(line, "-"); boundary && err == nil && hostgit.IsID(id) {
			r.bases = append(r.bases, id)
		}
	}
	return r.bases
}
