//go:build linux

package known

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// move is a step of a ref. from is empty where all that to holds is new.
type move struct{ from, to string }

// creditUser takes in what has happened while no sandbox ran.
func (r *repository) creditUser(now fingerprint, first bool) error {
	defer r.addNames()
	met := first || now.identity != r.record.Identity
	if !met && now.refs == r.record.Refs {
		return nil
	}
	s, err := r.look(now)
	if err != nil {
		return err
	}
	if met {
		r.record = newRecord()
	}
	switch {
	case r.enclosed():
	case met:
		r.record.Roots = r.roots(s)
	case !r.record.Flooded:
		if err := r.credit(s); err != nil {
			return err
		}
	}
	r.remember(now, s)
	return nil
}

// roots lists branches before tags, which may be many.
func (r *repository) roots(s standing) []string {
	var ids []string
	for _, name := range slices.Sorted(maps.Keys(s.tips)) {
		ids = append(ids, s.tips[name])
	}
	for _, m := range movesIn(s.logs[r.Common+"/"+stashLog]) {
		ids = append(ids, m.to)
	}
	return ids[:min(len(ids), maxCommits)]
}

// movesIn reads a reflog. It leaves out resets, which need not touch the work tree.
func movesIn(log []byte) []move {
	var moves []move
	for line := range strings.Lines(string(log)) {
		fields := strings.SplitN(line, " ", 3)
		if len(fields) < 3 || !hostgit.IsID(fields[1]) || strings.Contains(line, "\treset: ") {
			continue
		}
		m := move{to: fields[1]}
		if hostgit.IsID(fields[0]) {
			m.from = fields[0]
		}
		moves = append(moves, m)
	}
	return moves
}

// credit makes known what the user's commits, checkouts, stashes and fetches have
// brought in. What they only carried along is left as it was.
func (r *repository) credit(s standing) error {
	if err := r.wake(); err != nil {
		return err
	}
	c := r.record
	var moves []move
	for _, path := range slices.Sorted(maps.Keys(s.logs)) {
		log, end := s.logs[path], c.Logs[path]
		if end.Size > len(log) || end.Size > 0 && endOf(log[:end.Size]) != end {
			continue // rewritten, so the user's lines cannot be told from the rest
		}
		for _, m := range movesIn(log[end.Size:]) {
			if strings.HasSuffix(path, stashLog) {
				moves = append(moves, r.stashMoves(m.to)...)
			} else {
				moves = append(moves, m)
			}
		}
	}
	if r.remotesOutOfReach() {
		moves = append(moves, c.movedTips(s.tips, "refs/remotes/")...)
	}
	for _, m := range moves[max(0, len(moves)-maxMoves):] {
		added, err := r.added(m, c.Names)
		if err != nil {
			continue
		}
		for _, e := range added {
			if !c.Foreign[keyOf(e)] {
				c.addKnown(e)
			}
		}
		c.Commits = append(slices.DeleteFunc(c.Commits, func(id string) bool { return id == m.to }), m.to)
	}
	c.Commits = c.Commits[max(0, len(c.Commits)-maxMoves):]
	return nil
}

// stashMoves spells out a stash. Its parents are HEAD, the index and the untracked files.
func (r *repository) stashMoves(id string) []move {
	stash, err := r.objects.Commit(id)
	if err != nil || len(stash.Parents) < 2 {
		return nil
	}
	moves := []move{{stash.Parents[0], id}}
	if len(stash.Parents) > 2 {
		moves = append(moves, move{to: stash.Parents[2]})
	}
	return moves
}

// movedTips lists the refs with a prefix that are now where no ref was before.
func (c *record) movedTips(tips map[string]string, prefix string) []move {
	before := map[string]bool{}
	for _, id := range c.Tips {
		before[id] = true
	}
	var moves []move
	for _, name := range slices.Sorted(maps.Keys(tips)) {
		if id := tips[name]; strings.HasPrefix(name, prefix) && !before[id] {
			moves, before[id] = append(moves, move{c.Tips[name], id}), true
		}
	}
	return moves
}

// remotesOutOfReach reports whether no sandbox has ever had a say in what a fetch brings.
func (r *repository) remotesOutOfReach() bool {
	if _, err := os.Lstat(r.folder.Path(exposedFile)); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	for name, urls := range hostgit.Config(r.Common) {
		if strings.HasPrefix(name, "remote.") && strings.HasSuffix(name, ".url") && slices.ContainsFunc(urls, r.mayBeWritable) {
			return false
		}
	}
	return true
}

func (r *repository) mayBeWritable(url string) bool {
	path := strings.TrimPrefix(url, "file://")
	if !strings.HasPrefix(path, "/") {
		if strings.Contains(path, ":") {
			return false
		}
		path = r.Top + "/" + path
	}
	path, links := new(fspath.Resolver).Resolve(path)
	writable := []string{r.Top, policy.Parent(r.Common), policy.Parent(r.dirs.Temp), policy.Parent(r.dirs.Cache)}
	return slices.ContainsFunc(append(links, path), func(p string) bool {
		return slices.ContainsFunc(writable, func(dir string) bool { return policy.Within(p, dir) })
	})
}

// chargeSandbox notes what sandboxes have left where the user's git could pick it up.
func (r *repository) chargeSandbox(now fingerprint) error {
	r.addNames()
	c := r.record
	if now.refs != c.Refs || now.identity != c.Identity {
		s, err := r.look(now)
		if err != nil {
			return err
		}
		if s.remotes != c.Remotes {
			r.expose()
		}
		moves := c.movedTips(s.tips, "")
		if len(moves) > maxMoves {
			r.expose() // a fetch or a clone, which only the user's checkouts can follow up
		}
		for _, m := range moves[:min(len(moves), maxMoves)] {
			added, err := r.added(m, c.Names)
			if err != nil && !errors.Is(err, hostgit.ErrMissing) {
				return err
			}
			for _, e := range added {
				c.addForeign(e)
			}
		}
		r.remember(now, s)
	}
	for _, dir := range r.gitDirs() {
		if err := r.chargeIndex(dir); err != nil {
			return err
		}
	}
	return nil
}

// chargeIndex is why a commit of the user's does not vouch for all that it adds:
// git commits what the index says, whatever the work tree holds.
func (r *repository) chargeIndex(gitDir string) error {
	data, err := hostgit.ReadFile(gitDir+"/index", hostgit.MaxIndex)
	if errors.Is(err, fs.ErrNotExist) || r.record.Identity == "" {
		return nil
	} else if err != nil {
		return err
	}
	format := hostgit.FormatOf(r.Common)
	index, err := gitindex.Parse(data, format)
	if err != nil {
		return err
	}
	if index.Shared != "" {
		// An entry may then have no path, and stand for any in the other file.
		r.record.Flooded = true
	}
	for _, e := range slices.Concat(index.Entries, index.Trees) {
		if err := r.chargeEntry(e, format); err != nil {
			return err
		}
	}
	return nil
}

func (r *repository) chargeEntry(e gitindex.Entry, format gitindex.Format) error {
	c := r.record
	if !concerns(e, c.Names) || e.Mode == gitindex.ModeTree && c.Foreign[keyOf(e)] {
		return nil
	}
	if e.Mode != gitindex.ModeTree {
		r.chargeFile(e, format)
		return nil
	}
	if err := r.wake(); err != nil {
		return err
	}
	err := r.walk(e, c.Names, map[key]bool{}, func(file gitindex.Entry) { r.chargeFile(file, format) })
	if e.Path != "" { // the top changes with every commit, and costs one read
		c.addForeign(e)
	}
	return err
}

func (r *repository) chargeFile(e gitindex.Entry, format gitindex.Format) {
	switch c := r.record; {
	case c.Known[keyOf(e)]:
	case r.inWorkTree(e, format):
		c.addKnown(e)
	default:
		c.addForeign(e)
	}
}

// inWorkTree reports whether the entry is what its protected name holds now.
func (r *repository) inWorkTree(e gitindex.Entry, format gitindex.Format) bool {
	path := r.Top + "/" + e.Path
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || modeOf(info.Mode()) != e.Mode || !concerns(e, r.names) || fspath.Real(path) != path {
		return false
	}
	data, err := hostgit.ReadFile(path, maxFile)
	return err == nil && slices.Contains(hostgit.BlobIDs(format, data), e.ID)
}
