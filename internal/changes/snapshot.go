//go:build linux || darwin

package changes

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/wire"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

const (
	// A file that changed this shortly before it was seen can change again without
	// its times showing it. Its content is compared.
	clockTick = 20 * time.Millisecond

	snapshotName  = "snapshot"
	snapshotMagic = "deadbolt snapshot 1\n"
)

// snapshot is the writable folders at one moment. The project has one, which each
// command brings up to date, so that only what has changed is copied again.
type snapshot struct {
	index
	data *os.File // a pack with the content
}

type index struct {
	Data  uint64 // the inode of the pack that it belongs to
	Files map[string]*seenFile
	Cut   bool // there were too many names
}

// storedIndex is an index as it is written.
type storedIndex struct {
	Data  uint64
	Files []*seenFile
	Cut   bool
}

type seenFile struct {
	Path string
	pack.State
	Content      pack.Content
	At, DataSize int64
	Recent       bool // see clockTick
	Opaque       bool // a folder whose content is not known
}

func (f *seenFile) unchanged(now pack.State) bool {
	return f.State == now && !f.Recent || f.IsDir() && f.Mode == now.Mode
}

func readSnapshot(stem string) *snapshot {
	data, err := os.OpenFile(stem+dataSuffix, os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	raw, _ := os.ReadFile(stem + indexSuffix) // it is then malformed
	raw, ours := bytes.CutPrefix(raw, []byte(snapshotMagic))
	stored, err := wire.Unmarshal[storedIndex](raw)
	if err != nil || !ours || stored.Data != inodeOf(data) || slices.Contains(stored.Files, nil) {
		data.Close()
		return nil
	}
	snap := &snapshot{index{stored.Data, make(map[string]*seenFile, len(stored.Files)), stored.Cut}, data}
	for _, f := range stored.Files {
		snap.Files[f.Path] = f
	}
	return snap
}

func inodeOf(f *os.File) uint64 {
	var st unix.Stat_t
	_ = unix.Fstat(int(f.Fd()), &st) // zero is no inode's number
	return st.Ino
}

// snapshotOf returns the snapshot that a killed command started from, or nil.
func (s *Store) snapshotOf(number int) *snapshot { return readSnapshot(s.file(number, "")) }

// takeSnapshot brings the project's snapshot up to date, and ties it to the entry.
func (s *Store) takeSnapshot(e *entry, notice func(string)) (*snapshot, error) {
	stem := filepath.Join(s.dir, snapshotName)
	held, err := lock(stem+".lock", os.O_CREATE, lease.Sole)
	if err != nil {
		return nil, err
	}
	defer unlock(held)
	old, limit := readSnapshot(stem), s.policy.Undo.MaxSize()/4
	wasCut := old != nil && old.Cut
	if old == nil || old.wasteful(limit) {
		if old, err = restartSnapshot(old, stem, limit); err != nil {
			return nil, err
		}
	}
	t := &tree{roots: e.roots(), need: toLook}
	defer t.close()
	snap := &snapshot{s.scan(t, nil), old.data}
	snap.Data = old.Data
	if snap.Cut && !wasCut {
		notice(fmt.Sprintf("without the guard, undo covers only the first %d files, and no folder that holds your home folder", maxSnapshot))
	}
	slow := time.AfterFunc(2*time.Second, func() { notice("copying the project's files for undo; later commands copy only what has changed") })
	defer slow.Stop()
	grown := -size(snap.data)
	if changed := s.copyChanged(t, snap, old); changed {
		err = snap.write(stem + indexSuffix)
	}
	if grown += size(snap.data); grown > 0 {
		_ = s.withLedger(func(l *ledger) error { l.Used += grown; return nil }) // pruning measures anew
	}
	if err != nil {
		snap.data.Close()
		return nil, err
	}
	// These are needed only if the supervisor is killed, and some disks have no hard links.
	_ = errors.Join(os.Link(stem+dataSuffix, s.file(e.Number, dataSuffix)), os.Link(stem+indexSuffix, s.file(e.Number, indexSuffix)))
	return snap, nil
}

// wasteful reports whether much of the content is of files that have changed since.
func (snap *snapshot) wasteful(limit int64) bool {
	var live int64
	for _, f := range snap.Files {
		live += f.DataSize + int64(len(f.Path)) + 128
	}
	return size(snap.data)-live > min(live+16<<20, limit/4)
}

func restartSnapshot(old *snapshot, stem string, limit int64) (*snapshot, error) {
	if old != nil {
		defer old.data.Close() // until then, the new pack cannot get its inode
	}
	os.Remove(stem + indexSuffix)
	os.Remove(stem + dataSuffix)
	data, err := os.OpenFile(stem+dataSuffix, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := pack.Init(data, pack.Header{Limit: limit}); err != nil {
		data.Close()
		return nil, err
	}
	return &snapshot{index{Data: inodeOf(data)}, data}, nil
}

// copyChanged saves the content that old lacks, the user's own work first.
func (s *Store) copyChanged(t *tree, snap, old *snapshot) (changed bool) {
	matcher := s.policy.Matcher()
	var wanted [3][]*seenFile
	changed = len(snap.Files) != len(old.Files) || old.Files == nil
	for path, f := range snap.Files {
		was := old.Files[path]
		same := was != nil && was.unchanged(f.State) && was.Opaque == f.Opaque
		if changed = changed || !same; same && was.Content != pack.NotNeeded {
			f.Content, f.At, f.DataSize = was.Content, was.At, was.DataSize
		} else if f.HasContent() && matcher.Write(path).Allowed() {
			rank := min(1, len(folded(path, t.roots))) + min(1, len(generated(path, t.roots)))
			wanted[rank], changed = append(wanted[rank], f), true
		}
	}
	// The limit may have been raised.
	_ = pack.SetLimit(snap.data, s.policy.Undo.MaxSize()/4)
	w := pack.NewWriter(snap.data)
	for rank, files := range wanted {
		slices.SortFunc(files, func(a, b *seenFile) int { return cmp.Compare(a.Path, b.Path) })
		for _, f := range files {
			r := pack.Record{Op: pack.Left, State: f.State, Path: f.Path, Content: pack.Unreadable}
			if file, err := t.read(f.Path); err == nil {
				if _, err := w.Append(&r, file, rank == 2); err != nil {
					r.Content = pack.NoRoom
				}
				file.Close()
			}
			f.Content, f.At, f.DataSize = r.Content, r.DataAt, r.DataSize
		}
	}
	return changed
}

func (snap *snapshot) write(file string) error {
	stored := storedIndex{snap.Data, slices.Collect(maps.Values(snap.Files)), snap.Cut}
	if err := os.WriteFile(file+".new", append([]byte(snapshotMagic), wire.Marshal(stored)...), 0o600); err != nil {
		os.Remove(file + ".new")
		return err
	}
	return os.Rename(file+".new", file)
}

// comparison writes the pack that the guard would have written, had the command
// gone straight from the snapshot to what is there now.
type comparison struct {
	*Recording
	tree   *tree
	now    map[string]*seenFile
	writer *pack.Writer
	told   bool
}

// compare ignores the paths that changed after notPast, unless that is zero.
func (r *Recording) compare(notPast int64) {
	c := comparison{Recording: r, tree: &tree{roots: r.entry.roots(), need: toLook}}
	defer r.dropSnapshot()
	defer c.tree.close()
	// A supervisor that was killed may have been in the middle of this.
	if size(r.journal) > pack.Start {
		_ = r.journal.Truncate(pack.Start)
	}
	c.now, c.writer = r.store.scan(c.tree, r.before.Files).Files, pack.NewWriter(r.journal)
	gone, changed, made := c.differences(notPast)
	// A file that has only moved keeps its content, however large. It goes by way
	// of a made-up name, since its new folder may take the place of an old file.
	arrived := map[pack.State]string{}
	identity := func(s pack.State) pack.State { s.Ctime = 0; return s }
	for _, path := range made {
		if f := c.now[path]; f.IsFile() && f.Links == 1 {
			arrived[identity(f.State)] = path
		}
	}
	transit := map[string]string{}
	for _, path := range slices.Backward(gone) {
		was := r.before.Files[path]
		switch to := arrived[identity(was.State)]; {
		case to != "" && (!was.Recent || c.holds(to, was)):
			transit[to] = "/.moving-" + strconv.Itoa(len(transit))
			c.append(pack.Record{Op: pack.Move, State: was.State, Path: path, To: transit[to]}, nil)
		case c.now[path] != nil:
			c.append(pack.Record{Op: pack.Replace, State: was.State, Path: path}, was)
		default:
			c.append(pack.Record{Op: pack.Remove, State: was.State, Path: path}, was)
		}
	}
	for _, path := range changed {
		was, op := r.before.Files[path], pack.Modify
		now := c.now[path]
		seemsUnwritten := was.Content.Lost() && was.Size == now.Size && was.Mtime == now.Mtime
		if was.IsDir() || seemsUnwritten {
			op = pack.Chmod
		}
		c.append(pack.Record{Op: op, State: was.State, Path: path}, was)
	}
	for _, path := range made {
		if from := transit[path]; from != "" {
			c.append(pack.Record{Op: pack.Move, State: c.now[path].State, Path: from, To: path}, nil)
		} else {
			c.append(pack.Record{Op: pack.Create, Path: path}, nil)
		}
	}
}

func (r *Recording) dropSnapshot() {
	r.before.data.Close()
	r.before = nil
	os.Remove(r.store.file(r.entry.Number, indexSuffix))
	os.Remove(r.store.file(r.entry.Number, dataSuffix))
}

// differences returns sorted paths. One that has been replaced is both gone and made.
func (c *comparison) differences(notPast int64) (gone, changed, made []string) {
	before, matcher := c.before.Files, c.store.policy.Matcher()
	counts := func(path string, other map[string]*seenFile) bool {
		for dir := policy.Parent(path); dir != "/" && other[path] == nil; dir = policy.Parent(dir) {
			if f := other[dir]; f != nil {
				if f.Opaque {
					return false
				}
				break
			}
		}
		// What the command could not write is somebody else's doing.
		return matcher.Write(path).Allowed()
	}
	for path, was := range before {
		now := c.now[path]
		switch {
		case now != nil && was.unchanged(now.State), !counts(path, c.now):
		case now == nil:
			gone = append(gone, path)
		case now.Kind() != was.Kind() || !now.IsDir() && now.Ino != was.Ino:
			gone, made = append(gone, path), append(made, path)
		case now.State != was.State || was.Content == pack.Saved && !c.holds(path, was):
			changed = append(changed, path)
		}
	}
	for path, now := range c.now {
		late := notPast != 0 && now.Ctime > notPast && !now.IsDir()
		if before[path] == nil && !late && counts(path, before) {
			made = append(made, path)
		}
	}
	for _, list := range [...][]string{gone, changed, made} {
		slices.Sort(list)
	}
	return gone, changed, made
}

func (c *comparison) holds(path string, was *seenFile) bool {
	return was.Content != pack.Saved || sameContent(c.tree, path, content{c.before.data, was.At, was.DataSize})
}

func (c *comparison) append(r pack.Record, was *seenFile) {
	var source io.Reader
	var why error
	switch r.Time = time.Now().UnixNano(); {
	case was == nil || !was.HasContent() || r.Op == pack.Chmod:
	case was.Content == pack.Saved:
		source = io.NewSectionReader(c.before.data, was.At, was.DataSize)
	case was.Content == pack.NoRoom:
		r.Content, why = pack.NoRoom, pack.ErrLimit
	default:
		r.Content, why = pack.Unreadable, errors.New("it could not be read")
	}
	lost, err := c.writer.Append(&r, source, generated(r.Path, c.tree.roots) != "")
	if why = cmp.Or(err, lost, why); why != nil && !c.told {
		c.told = true
		c.notice(pack.Unsaved(r.Path, why))
	}
}
