//go:build linux

package held

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/drafts"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// request is one call of a command, as the guard has passed it on.
type request struct {
	*Desk
	drafts.Message
	store         *Store
	source, reply *os.File
}

// author falls back on the latest command where the guard cannot tell.
func (r *request) author() author { return author{cmp.Or(r.commands[r.Command], r.latest), r.store} }

func (r *request) handle() error {
	if r.Op >= drafts.LockIndex {
		r.author().usedGit = true
		if r.store.unused() {
			return nil
		}
		return r.withStore(r.followGit)
	}
	if r.store.isReplaced(r.Path) {
		return errors.New("it holds a secret, so commands see only a copy; change it outside the sandbox")
	}
	if !r.store.mayHold(r.Path) || r.Op == drafts.Rename && !r.store.mayHold(r.Other) {
		return unix.EACCES
	}
	do := map[drafts.Op]func() error{
		drafts.Open: r.open, drafts.Put: r.put, drafts.Config: r.config, drafts.Rename: r.rename, drafts.Symlink: r.symlink,
		drafts.Take: r.take, drafts.Unlink: r.unlink, drafts.Mkdir: r.mkdir, drafts.Rmdir: r.rmdir, drafts.Chmod: r.chmod,
	}[r.Op]
	if do == nil {
		return unix.ENOSYS
	}
	return r.withStore(do)
}

// mayHold checks the guard's request again. A draft starts with the file's content,
// so above all the command must be able to read that.
func (s *Store) mayHold(path string) bool {
	v := s.rules.Write(path)
	inGit := v.Allowed() || v.Cause == policy.CauseProtected && v.Rule.Role == policy.RoleGitConfig
	return (inGit || v.Holdable()) && s.rules.Granted(path) && !s.isReplaced(path) && utf8.ValidString(path)
}

func (s *Store) what(path string) string {
	if v := s.rules.Write(path); !v.Allowed() {
		return v.Rule.Source.Key
	}
	if strings.Contains(policy.Fold(path), "/hooks/") {
		return whatHooks
	}
	return whatConfig
}

// offer installs next at a protected name if the user had it there, and else holds it.
// Nil is a removal. readErr is the error from reading next.
func (d *Desk) offer(path string, by author, next *File, readErr error) error {
	s := by.store
	tooLarge := errors.Is(readErr, hostgit.ErrTooLarge)
	host, err := s.onHost(path)
	if err != nil || readErr != nil && !tooLarge {
		return errors.Join(readErr, err)
	}
	delete(d.removals, path)
	loosens := s.loosensSandbox(path, host, next)
	switch {
	case tooLarge:
	case next.digest() == host.digest():
		if host != nil {
			d.installed[path] = true
		}
		return s.forget(path, "")
	case !loosens && d.isKnown(path, next):
		if err := by.replace(path, host, withHostMode(next, host)); err == nil {
			d.installed[path] = true
			d.tellOfLostRules(path, by, host, next)
			return s.forget(path, "")
		}
	case next == nil && d.isSpareCopy(s, path, host) && by.replace(path, host, nil) == nil:
		return s.forget(path, "")
	case next == nil:
		d.removals[path] = by
	}
	c := &Change{Kind: KindRemoval, Path: path, What: s.what(path), Base: host.digest(), TooLarge: tooLarge, Loosens: loosens}
	c.Retyped = host != nil && next != nil && (host.isLink() != next.isLink() || host.isExecutable() != next.isExecutable())
	if next.isLink() {
		c.Kind, c.data = KindLink, next.Data
	} else if next != nil {
		c.Kind, c.Mode, c.data = KindFile, next.Mode, next.Data
	}
	if earlier, _ := s.get(path, ""); earlier != nil && earlier.Base == c.Base {
		c.Staged, c.Conflict = earlier.Staged, earlier.Conflict
	}
	return d.hold(c, by)
}

// isKnown never holds for content that leads to other files. Those are not protected
// yet, so a command may have chosen what is in them.
func (d *Desk) isKnown(path string, f *File) bool {
	return f != nil && len(d.store.targets(path, f)) == 0 && (d.store.had(path, f) || d.visit.Has(path, f.Mode, f.Data))
}

// isSpareCopy holds for a file that restricts nothing, in another work tree than the
// project's. Git can bring it back, and `git worktree remove` needs it gone at once.
func (d *Desk) isSpareCopy(s *Store, path string, f *File) bool {
	restricts := strings.Contains(s.what(path), "hook") || len(s.lostRestrictions(path, f, nil)) > 0
	return !restricts && !f.isLink() && !policy.Within(path, s.dirs.Project) && d.visit.HasInOtherWorkTree(path, f.Mode, f.Data)
}

func (d *Desk) tellOfLostRules(path string, by author, old, next *File) {
	if len(by.store.lostRestrictions(path, old, next)) > 0 {
		d.tell(by.Command, d.store.Name(path)+" is now a version that the user had before, which lacks some of the last one's restrictions")
	}
}

func (d *Desk) hold(c *Change, by author) error {
	if err := d.hasRoom(c.Path, c.Key, len(c.data)); err != nil {
		return err
	}
	c.Command, c.Number, c.Time = by.Text(), by.Number(), time.Now().UTC().Truncate(time.Second)
	c.Roots = by.store.policy.Files.Roots()
	d.touch(by.Command, c.Path, c.Key)
	return d.store.put(c)
}

// settleRemovals carries out those that only follow a checkout. Git removes a file
// before it moves HEAD, so that is not to be seen at once.
func (d *Desk) settleRemovals() {
	for path, by := range d.removals {
		s := by.store
		c, _ := s.get(path, "")
		host, _ := s.onHost(path)
		if c == nil || c.Kind != KindRemoval || host == nil || len(s.lostRestrictions(path, host, nil)) > 0 {
			delete(d.removals, path)
		} else if len(d.draftsOf(path)) == 0 && d.visit.Lacks(path, host.Mode, host.Data) && by.replace(path, host, nil) == nil {
			delete(d.removals, path)
			_ = s.forget(path, "") // else the next look finds that it has been overtaken
		}
	}
}

// followGit fails git's call only if that would revert a change.
func (r *request) followGit() error {
	if r.Op == drafts.CommitIndex || r.Op == drafts.LockRef {
		// With `commit -a`, git moves the branch before it renames the index.
		if c := r.store.reverted(r.Path); c != nil {
			r.tell(r.author().Command, "stopped git from settling the conflict in "+r.store.Name(c.Path)+" with the old file. "+
				"Write the settled file if you have not, have the user run deadbolt review, and try again")
			return drafts.ErrReverts
		}
	}
	if r.Op == drafts.LockRef {
		return nil
	}
	r.settleRemovals()
	if r.Op != drafts.MoveRef {
		// Git must not take a placeholder for the file, and commit it.
		r.store.sweep(func(p placeholder) bool {
			return !p.Folder && !strings.Contains(p.Path, "/.git/") && len(r.draftsOf(p.Path)) == 0 && p.Desk == r.id
		})
	}
	if r.Op == drafts.CommitIndex {
		if err := r.store.syncTrees(r.Path, slices.Collect(maps.Keys(r.installed))); err != nil {
			r.tell(r.author().Command, err.Error())
		}
	}
	return nil
}

// vacate returns EEXIST if the caller wants a free name and can see that it is taken.
// Git cannot see a file that waits, and so does not remove it first.
func (r *request) vacate(exclusive bool) (*File, error) {
	f, visible, err := r.view(r.Path)
	taken := f != nil && visible || errors.Is(err, unix.EISDIR)
	if exclusive && taken {
		return nil, unix.EEXIST
	}
	return f, err
}

// show gives a new name a placeholder.
func (r *request) show() {
	_ = r.store.place(placeholder{Path: r.Path, Desk: r.id, Command: r.author().ID}, 0o644) // the name may be taken
	r.touch(r.author().Command, r.Path, "")
}

func (r *request) open() error {
	flags := int(r.Flags)
	f, err := r.vacate(flags&(unix.O_CREAT|unix.O_EXCL) == unix.O_CREAT|unix.O_EXCL)
	switch {
	case err != nil:
		return err
	case f == nil && flags&unix.O_CREAT == 0:
		return unix.ENOENT
	case f == nil, f.isLink(), flags&unix.O_EXCL != 0:
		f = &File{Mode: permissions(r.Mode)}
	case flags&unix.O_TRUNC != 0:
		f = &File{Mode: f.Mode}
	}
	if err := r.hasRoom(r.Path, "", 0); err != nil {
		return err
	}
	if r.reply, err = r.newDraft(r.Path, r.author(), f, flags); err == nil {
		r.show()
	}
	return err
}

// arrive gives f the name, as a rename does.
func (r *request) arrive(f *File, exclusive bool) error {
	if _, err := r.vacate(exclusive); err != nil {
		return err
	}
	r.discardAll(r.Path)
	r.show()
	return r.offer(r.Path, r.author(), f, nil)
}

func (d *Desk) discardAll(path string) {
	for _, watch := range d.draftsOf(path) {
		d.discard(watch)
	}
}

func (r *request) put() (err error) {
	f := linkTo(r.Other)
	if r.Other == "" {
		if f, err = readOpen(r.source); err != nil {
			return err
		}
	}
	return r.arrive(f, r.Flags&unix.RENAME_NOREPLACE != 0)
}

func (r *request) symlink() error { return r.arrive(linkTo(r.Other), true) }

func linkTo(target string) *File {
	return &File{Mode: fs.ModeSymlink | fs.ModePerm, Data: []byte(target)}
}

func (r *request) rename() error {
	f, _, err := r.view(r.Other)
	switch {
	case errors.Is(err, unix.EISDIR):
		return unix.EACCES
	case f == nil || err != nil:
		return cmp.Or(err, error(unix.ENOENT))
	case r.Other == r.Path:
		return nil
	}
	if err := r.arrive(f, r.Flags&unix.RENAME_NOREPLACE != 0); err != nil {
		return err
	}
	for _, watch := range r.draftsOf(r.Other) {
		r.drafts[watch].path = r.Path
	}
	return r.remove(r.Other)
}

func (r *request) take() error {
	f, _, err := r.view(r.Path)
	switch {
	case f == nil || err != nil:
		return cmp.Or(err, error(unix.ENOENT))
	case f.isLink():
		return unix.EXDEV
	}
	if _, err := r.source.Write(f.Data); err != nil {
		return err
	}
	_ = r.source.Chmod(f.Mode) // some disks have no modes
	return r.remove(r.Path)
}

func (r *request) unlink() error {
	// A file whose removal waits is still to be seen, and so is removed again.
	if f, visible, err := r.view(r.Path); err != nil || f == nil && !visible {
		return cmp.Or(err, error(unix.ENOENT))
	}
	return r.remove(r.Path)
}

func (r *request) remove(path string) error {
	r.discardAll(path)
	r.store.clear(placeholder{Path: path})
	return r.offer(path, r.author(), nil, nil)
}

func (r *request) mkdir() error {
	// A folder in the place of a settings file would keep other commands from starting.
	if v := r.store.rules.Write(r.Path); !v.Allowed() && v.Rule.Base == r.Path && !fspath.MeansFolder(r.Path) {
		return fmt.Errorf("it is a protected name (%s), and cannot be a folder", v.Rule.Source.Key)
	}
	if entries, _ := os.ReadDir(r.store.folder.Path(madeFolder)); len(entries) >= 2*maxChanges {
		return errFull
	}
	r.touch(r.author().Command, r.Path, "")
	err := r.store.place(placeholder{Path: r.Path, Folder: true, Desk: r.id, Command: r.author().ID}, r.Mode)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return err
}

// rmdir succeeds for a folder in which only removals wait. It goes with the last of them.
func (r *request) rmdir() error {
	st, err := statAt(r.Path)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	} else if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return unix.ENOTDIR
	}
	if !r.store.isEmptied(r.Path) {
		return unix.ENOTEMPTY
	}
	if r.store.isPlaceholder(r.Path) || r.store.isEmptiable(r.Path) {
		_ = removeAt(r.Path, unix.AT_REMOVEDIR)
	}
	return nil
}

func (s *Store) isEmptied(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		path := dir + "/" + e.Name()
		if e.IsDir() {
			return !s.isEmptied(path)
		}
		c, _ := s.get(path, "")
		return c == nil || c.Kind != KindRemoval
	})
}

// chmod holds the one part of a mode that git tracks, and that brings a hook to life.
// The rest is the user's alone.
func (r *request) chmod() error {
	f, _, err := r.view(r.Path)
	if errors.Is(err, unix.EISDIR) {
		return nil
	} else if f == nil || f.isLink() || err != nil {
		return cmp.Or(err, error(unix.ENOENT))
	}
	f.Mode = permissions(r.Mode)
	open := r.draftsOf(r.Path)
	for _, watch := range open {
		err = errors.Join(err, r.drafts[watch].file.Chmod(f.Mode))
	}
	if len(open) > 0 {
		return err
	}
	return r.offer(r.Path, r.author(), f, nil)
}

// config holds each key that differs, or the whole of a file that is new.
func (r *request) config() error {
	next, err := readOpen(r.source)
	if err != nil {
		return err
	}
	host, err := readAt(r.Path)
	if err != nil {
		return err
	}
	if host == nil {
		next.Mode = 0o644
		c := &Change{Kind: KindFile, Path: r.Path, Mode: next.Mode, What: whatConfig, Base: host.digest(), data: next.Data}
		return r.hold(c, r.author())
	}
	old, values := gitrules.Values(host.Data), gitrules.Values(next.Data)
	keys := changedKeys(old, values)
	if old == nil || values == nil || len(keys) == 0 || !utf8.ValidString(strings.Join(keys, "")) {
		return unix.EACCES
	}
	for _, key := range keys {
		c := &Change{Kind: KindSetting, Path: r.Path, Key: key, What: whatConfig, data: joinValues(values[key])}
		if err := r.hold(c, r.author()); err != nil {
			return err
		}
	}
	return nil
}
