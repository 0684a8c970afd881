//go:build linux || darwin

package held

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const marksFile = "marks.json"

// marks lists what the store has changed in git's files, so that it can take that back.
type marks struct {
	Version  int      `json:"version"`
	Entries  []string `json:"entries"`  // paths whose index entries are marked as unchanged
	Excluded []string `json:"excluded"` // paths that info/exclude lists
	Former   []string `json:"former"`   // paths whose entries have been marked, the latest last

	installed []string
}

// workTree is one repository with the changes in it.
type workTree struct {
	repo.Repo
	changes []*Change
}

// workTrees returns the repositories that have changes, or marks to take back.
func (s *Store) workTrees(changes []*Change, m marks) []*workTree {
	var trees []*workTree
	find := func(path string) *workTree {
		r, ok := repo.Find(policy.Parent(path))
		if !ok || r.Doubt != nil || policy.Within(path, r.Common) || !s.rules.Write(r.GitDir+"/index").Allowed() {
			return &workTree{}
		}
		i := slices.IndexFunc(trees, func(t *workTree) bool { return t.Top == r.Top })
		if i < 0 {
			i, trees = len(trees), append(trees, &workTree{Repo: r})
		}
		return trees[i]
	}
	for _, c := range changes {
		t := find(c.Path)
		t.changes = append(t.changes, c)
	}
	for _, path := range slices.Concat(m.Entries, m.Excluded, m.installed) {
		find(path)
	}
	return trees
}

// syncGit brings git's files in line with the changes.
func (s *Store) syncGit() error { return s.syncTrees("", nil) }

// syncTrees with a lockFile changes only that file, which git is about to rename to its
// index. Git has noted there the status of the drafts of the installed paths.
func (s *Store) syncTrees(lockFile string, installed []string) error {
	changes, _ := s.all() // the review names those that are damaged
	var m marks
	if err := s.folder.Read(marksFile, version, &m); err != nil {
		return err
	}
	m.installed = installed
	var failed error
	for _, t := range s.workTrees(changes, m) {
		var err error
		switch lockFile {
		case "":
			err = s.syncIndex(t, &m)
		case t.GitDir + "/index.lock":
			err = s.syncLockFile(t, &m, lockFile)
		}
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("run deadbolt review before the next commit in %s, which could take a held change back: %w", report.Escape(t.Top), err))
		}
	}
	return failed
}

func (s *Store) syncLockFile(t *workTree, m *marks, lockFile string) error {
	f, err := openAt(lockFile, unix.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	// Under another name it could be a file that the command may not write.
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil || st.Nlink != 1 {
		return err
	}
	return s.mark(t, m, f, func(data []byte) error {
		if _, err := f.WriteAt(data, 0); err != nil {
			return err
		}
		return keepTime(f, st)
	})
}

// keepTime keeps the time by which git decides which entries are too recent to trust.
func keepTime(f *os.File, st unix.Stat_t) error {
	at := unix.NsecToTimeval(st.Mtim.Nano())
	return unix.Futimes(int(f.Fd()), []unix.Timeval{at, at})
}

var errIndexLocked = errors.New("its index is locked by another git")

func (s *Store) syncIndex(t *workTree, m *marks) (err error) {
	for pause := time.Millisecond; pause < time.Second; pause *= 2 {
		if err = s.trySyncIndex(t, m); !errors.Is(err, errIndexLocked) {
			break
		}
		time.Sleep(pause) // git offers no way to wait for its lock
	}
	return err
}

// trySyncIndex takes git's lock only if there is something to write.
func (s *Store) trySyncIndex(t *workTree, m *marks) error {
	index := t.GitDir + "/index"
	f, err := openAt(index, unix.O_RDONLY, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	var read unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &read); err != nil {
		return err
	}
	return s.mark(t, m, f, func(data []byte) error {
		lock, err := openAt(index+".lock", unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, uint32(read.Mode&0o666)) //nolint:unconvert,nolintlint // it has 16 bits on macOS
		if errors.Is(err, unix.EEXIST) {
			return errIndexLocked
		} else if err != nil {
			return err
		}
		_, err = lock.Write(data)
		err = errors.Join(err, keepTime(lock, read), lock.Close())
		if now, _ := statAt(index); err == nil && now.Ino != read.Ino {
			err = errIndexLocked
		}
		if err == nil {
			err = inFolder(index, false, func(dir int, name string) error { return unix.Renameat(dir, name+".lock", dir, name) })
		}
		if err != nil {
			_ = removeAt(index+".lock", 0)
		}
		return err
	})
}

// mark reads an index, and passes it to write if its marks have to change.
func (s *Store) mark(t *workTree, m *marks, f *os.File, write func([]byte) error) error {
	data, err := hostgit.ReadAll(f, hostgit.MaxIndex)
	if err != nil {
		return err
	}
	format := hostgit.FormatOf(t.Common)
	index, err := gitindex.Parse(data, format)
	if err != nil {
		return err
	}
	if index.Shared != "" {
		return errors.New("its index is split (core.splitIndex)")
	}
	entries := t.entriesIn(index, m)
	var marked, excluded []string
	dirty := false
	for _, c := range t.changes {
		e, tracked := entries[c.Path]
		if waits, err := s.follow(c, e, tracked, format); err != nil {
			return err
		} else if !waits {
			continue
		}
		if c.Untracked {
			excluded = append(excluded, c.Path)
		}
		if st, ok := s.disguise(c); ok {
			marked, dirty = append(marked, c.Path), e.Mark(true, st) || dirty
		}
	}
	outside := func(paths []string) []string {
		return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return policy.Within(path, t.Top) })
	}
	for _, path := range m.Entries {
		if e, ok := entries[path]; ok && e.AssumedUnchanged() && !slices.Contains(marked, path) {
			dirty = e.Mark(false, trueStat(path, e, format)) || dirty
		}
	}
	for _, path := range m.installed {
		if e, ok := entries[path]; ok && !e.AssumedUnchanged() {
			dirty = e.Mark(false, trueStat(path, e, format)) || dirty
		}
	}
	// A mark is listed before it is made and until it is gone.
	err = s.saveMarks(m, slices.Concat(m.Entries, marked), slices.Concat(m.Excluded, excluded))
	if err == nil && dirty {
		err = write(index.Bytes())
	}
	if err == nil && len(m.Excluded) > 0 {
		err = s.exclude(t, excluded)
	}
	if err != nil {
		return err
	}
	return s.saveMarks(m, append(outside(m.Entries), marked...), append(outside(m.Excluded), excluded...))
}

// entriesIn finds the entries of the changed and marked paths.
func (t *workTree) entriesIn(index *gitindex.Index, m *marks) map[string]gitindex.Entry {
	wanted := map[string]bool{}
	for _, c := range t.changes {
		wanted[c.Path] = true
	}
	for _, path := range slices.Concat(m.Entries, m.installed) {
		wanted[path] = true
	}
	entries := map[string]gitindex.Entry{}
	for _, e := range index.Entries {
		if path := t.Top + "/" + e.Path; wanted[path] {
			entries[path] = e
		}
	}
	return entries
}

func (s *Store) saveMarks(m *marks, entries, excluded []string) error {
	slices.Sort(entries)
	slices.Sort(excluded)
	next := marks{Version: version, Entries: slices.Compact(entries), Excluded: slices.Compact(excluded), installed: m.installed}
	if slices.Equal(m.Entries, next.Entries) && slices.Equal(m.Excluded, next.Excluded) {
		return nil
	}
	next.Former = slices.DeleteFunc(slices.Clone(m.Former), func(path string) bool {
		_, again := slices.BinarySearch(next.Entries, path)
		return again
	})
	next.Former = append(next.Former, next.Entries...)
	next.Former = next.Former[max(0, len(next.Former)-maxChanges):]
	*m = next
	return s.folder.Write(marksFile, m)
}

// recallMarks lists the former marks again, so that the next sync takes back those that
// an old index has. Left there, they would hide the user's edits from git for good.
func (s *Store) recallMarks() error {
	var m marks
	if err := s.folder.Read(marksFile, version, &m); err != nil {
		return err
	}
	return s.saveMarks(&m, slices.Concat(m.Entries, m.Former), m.Excluded)
}

// follow notes what the index says about a change. One that git made, and has since
// moved on from, waits no longer: git still has its content.
func (s *Store) follow(c *Change, e gitindex.Entry, tracked bool, format gitindex.Format) (waits bool, err error) {
	staged, untracked, conflict := "", false, e.Stage != 0
	ids := hostgit.BlobIDs(format, c.data)
	hasContent := c.Kind != KindRemoval && !c.TooLarge
	stagesContent := hasContent && slices.Contains(ids, e.ID)
	isThisChange := e.ID == c.Staged || c.TooLarge || stagesContent
	switch {
	case conflict:
	case c.Kind == KindRemoval && !tracked:
		untracked = true
	case c.Untracked && c.Kind == KindRemoval:
		return false, s.forget(c.Path, "")
	case tracked && isThisChange:
		staged = e.ID
	case hasContent && slices.Contains(ids, c.Staged):
		return false, s.forget(c.Path, "")
	}
	if staged == c.Staged && untracked == c.Untracked && conflict == c.Conflict {
		return true, nil
	}
	c.Staged, c.Untracked, c.Conflict = staged, untracked, conflict
	return true, s.put(c)
}

// disguise returns the status under which the host's old file passes for the staged
// one. The mark alone would not do: git checks the status before it overwrites a file.
// It is not ok once the user has edited the file, since git must show that.
func (s *Store) disguise(c *Change) (gitindex.Stat, bool) {
	old, err := s.onHost(c.Path)
	if c.Staged == "" || err != nil || old.digest() != c.Base {
		return gitindex.Stat{}, false
	}
	var st unix.Stat_t
	_ = inFolder(c.Path, false, func(dir int, name string) error { // a missing file needs no status
		err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
		// Git reads a file that is no older than the index, whatever its status.
		const margin = 5 * time.Second
		if err != nil || old == nil || time.Since(time.Unix(st.Mtim.Unix())) > margin {
			return err
		}
		earlier := unix.NsecToTimespec(time.Now().Add(-2 * margin).UnixNano())
		_ = unix.UtimesNanoAt(dir, name, []unix.Timespec{st.Atim, earlier}, unix.AT_SYMLINK_NOFOLLOW)
		return unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	})
	return indexStat(st), true
}

// trueStat returns a file's status if it has the entry's content, and else the zero
// status. Without it `git merge --abort` and a rebase would take the file for edited.
func trueStat(path string, e gitindex.Entry, format gitindex.Format) gitindex.Stat {
	st, err := statAt(path)
	if f, _ := readAt(path); err != nil || f == nil || e.Stage != 0 || !slices.Contains(hostgit.BlobIDs(format, f.Data), e.ID) {
		return gitindex.Stat{}
	}
	return indexStat(st)
}

func indexStat(st unix.Stat_t) gitindex.Stat {
	return gitindex.Stat{
		ChangeSeconds: uint32(st.Ctim.Sec), ChangeNanoseconds: uint32(st.Ctim.Nsec),
		ModifySeconds: uint32(st.Mtim.Sec), ModifyNanoseconds: uint32(st.Mtim.Nsec),
		Device: uint32(st.Dev), Inode: uint32(st.Ino), UID: st.Uid, GID: st.Gid, Size: uint32(st.Size),
	}
}

// exclude makes these paths the project's lines in info/exclude. Git neither adds
// an ignored file nor minds overwriting it.
func (s *Store) exclude(t *workTree, paths []string) error {
	file := t.Common + "/info/exclude"
	old, err := readAt(file)
	if err != nil || old.isLink() || !s.rules.Write(file).Allowed() {
		return errors.Join(errors.New("info/exclude cannot be changed"), err)
	}
	if old == nil {
		old = &File{Mode: 0o644}
	}
	begin := "# deadbolt " + s.dirs.ID() + ": files whose removal waits for `deadbolt review`\n"
	end := "# deadbolt " + s.dirs.ID() + ": end\n"
	text, rest, _ := strings.Cut(string(old.Data), begin)
	if _, after, closed := strings.Cut(rest, end); closed {
		rest = after
	}
	if text += rest; len(paths) > 0 {
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?")
		text += begin
		for _, path := range paths {
			text += literal.Replace(path[len(t.Top):]) + "\n"
		}
		text += end
	}
	if text == string(old.Data) {
		return nil
	}
	return install(file, &File{Mode: old.Mode, Data: []byte(text)})
}
