//go:build linux || darwin

package changes

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// restorer carries out a plan. Each of its changes is recorded like a command's, so
// an undo can be undone, and one that was killed can be continued.
type restorer struct {
	*Undo
	recorder *pack.Recorder
	number   int
	unsaved  error                // why the last change could not be recorded whole
	linkTo   map[*original]string // a name that a file has again
	failed   bool
}

// Apply carries out the plan, and returns its number in the history. progress is told
// how many of how many steps are done. Left says afterwards what was not restored.
func (u *Undo) Apply(progress func(done, all int)) (number int, err error) {
	u.planAgain()
	recording, err := u.store.begin(entry{
		Entry: Entry{Command: u.commandLine(u.force), Method: ByUndo, Undoes: numbersOf(u.targets)},
		Roots: convert[[]byte](u.roots), Paths: convert[[]byte](u.which.Paths), Continues: numbersOf(u.repairs),
	}, func(string) {})
	if err != nil {
		return 0, fmt.Errorf("record the undo, so that it can be taken back: %w", err)
	}
	defer recording.Close()
	r := &restorer{Undo: u, number: recording.Number(), linkTo: map[*original]string{}}
	r.recorder = pack.NewRecorder(recording.journal, func(_ string, why error) { r.unsaved = why })
	u.tree.need, u.tree.recorder = toChange, r.recorder
	r.run(progress)
	var exit engine.Exit
	if r.failed {
		exit.Code = failed
	} else if u.Leaves() {
		exit.Code = leftSome
	}
	recording.Settle(exit, false)
	return r.number, nil
}

// planAgain allows for the time that the user took to answer. It adds no step that they have not seen.
func (u *Undo) planAgain() {
	shown := make([]step, len(u.changes))
	for i, c := range u.changes {
		shown[i] = c.step
	}
	u.plan()
	for i, c := range u.changes {
		wouldLoseAnEdit := c.forces && c.now != shown[i].now && !c.now.IsDir() && edited(c.now, shown[i].now)
		if !shown[i].action.acts() || wouldLoseAnEdit {
			c.leaveFor(cmp.Or(shown[i].why, changedSince))
		}
	}
	for u.keepPairs() || u.keepFolders() {
	}
	u.tree.close()
}

func (r *restorer) run(progress func(done, all int)) {
	steps := slices.DeleteFunc(slices.Clone(r.changes), func(c *change) bool { return !c.action.acts() })
	for _, c := range steps {
		if len(c.before.names) > 1 && r.linkTo[c.before] == "" {
			if anchor := c.before.anchor(); anchor != nil {
				r.linkTo[c.before] = anchor.path
			}
		}
	}
	// Moved files step aside first, since they may have swapped places.
	for i, c := range steps {
		if c.action == moveBack {
			r.attempt(c, func(c *change) error { return r.stage(c, i) })
		}
	}
	for i, c := range slices.Backward(steps) {
		r.attempt(c, r.vacate)
		progress((len(steps)-i)/2, len(steps))
	}
	for i, c := range steps {
		r.attempt(c, r.fill)
		progress((len(steps)+i+1)/2, len(steps))
	}
	for _, c := range steps {
		if c.action == leave && c.staged != "" {
			c.why += "; its file is now " + r.show(c.staged)
		}
	}
	for dir, err := range r.tree.close() {
		r.fail(r.at(dir), err)
	}
}

func (r *restorer) attempt(c *change, do func(*change) error) {
	if c.action.acts() {
		if err := do(c); err != nil {
			r.fail(c, err)
		}
	}
}

func (r *restorer) fail(c *change, err error) {
	c.action, c.why, r.failed = leave, errorText(err), true
	if c.to != nil && c.staged == "" {
		c.to.leaveFor("it was moved from " + r.show(c.path) + ", which is left")
	}
}

// destroy runs do unless what it destroys could not be saved. What tools can make
// again may go, and with force anything that the commands themselves left.
func (r *restorer) destroy(c *change, record func(pack.Name, func() error) error, do func(pack.Name) error) error {
	n, err := r.tree.name(c.path)
	if err != nil {
		return err
	}
	r.unsaved = nil
	return record(n, func() error {
		switch {
		case r.unsaved == nil, generated(c.path, r.roots) != "" && !c.forces, r.force && !c.forces:
			return do(n)
		case c.forces:
			return errors.New("it could not be saved first: " + errorText(r.unsaved))
		}
		return errors.New("it could not be saved first: " + errorText(r.unsaved) + "; --force does without")
	})
}

// stage moves a file to a folder that stays, which the old and the new path share.
func (r *restorer) stage(c *change, i int) error {
	dir, root := policy.Parent(c.to.path), rootOf(c.to.path, r.roots)
	for dir != root && !policy.Within(policy.Parent(c.path), dir) {
		dir = policy.Parent(dir)
	}
	staged := path.Join(dir, ".deadbolt-undo-"+strconv.Itoa(r.number)+"-"+strconv.Itoa(i))
	if err := r.move(c.to.path, staged); err != nil {
		return err
	}
	c.staged = staged
	return nil
}

// both returns two names, which are valid until release.
func (r *restorer) both(a, b string) (first, second pack.Name, release func(), err error) {
	if first, err = r.tree.name(a); err == nil {
		first.Dir, err = unix.FcntlInt(uintptr(first.Dir), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return first, second, func() {}, err
	}
	second, err = r.tree.name(b)
	return first, second, func() { unix.Close(first.Dir) }, err
}

func (r *restorer) move(fromPath, toPath string) error {
	from, to, release, err := r.both(fromPath, toPath)
	defer release()
	if err != nil {
		return err
	}
	return r.recorder.Move(from, to, func() error { return renameToFree(from, to) })
}

// vacate removes what is in the way.
func (r *restorer) vacate(c *change) error {
	now, err := r.tree.stat(c.path)
	if err != nil || !now.Exists() || c.action == setMode || c.action == rewrite {
		return err
	}
	flags := 0
	if now.IsDir() {
		flags = unix.AT_REMOVEDIR
		paths, _ := r.tree.list(c.path) // removing it then gives the error
		for _, p := range paths {
			if n, err := r.tree.name(p); err == nil && r.isStaleSocket(p) {
				_ = unix.Unlinkat(n.Dir, n.Base, 0) // likewise
			}
		}
	}
	err = r.destroy(c, r.recorder.Remove, func(n pack.Name) error { return unix.Unlinkat(n.Dir, n.Base, flags) })
	if err == nil {
		delete(r.tree.modes, c.path)
	}
	return err
}

// fill puts back what was there.
func (r *restorer) fill(c *change) (err error) {
	switch c.action {
	case remove:
		return nil
	case rewrite:
		err = r.rewrite(c)
	case moveBack, replace:
		if err = r.makeFolders(policy.Parent(c.path)); err == nil {
			err = r.create(c)
		}
	default:
	}
	if err != nil {
		return err
	}
	if c.before.IsDir() {
		r.tree.setMode(c.path, c.before.Perm()) // later, since it may be read-only
		return nil
	}
	n, now, err := r.tree.look(c.path)
	if err != nil || now.Mode == c.before.Mode || now.Kind() == unix.S_IFLNK {
		return err
	}
	return r.tree.chmod(n, c.before.Perm())
}

// makeFolders makes the folders that somebody has removed since.
func (r *restorer) makeFolders(dir string) error {
	if _, err := r.tree.folder(dir); !errors.Is(err, unix.ENOENT) || rootOf(dir, r.roots) == "" {
		return err
	}
	if err := r.makeFolders(policy.Parent(dir)); err != nil {
		return err
	}
	n, err := r.tree.name(dir)
	if err != nil {
		return err
	}
	return r.recorder.Create(n, func() error { return unix.Mkdirat(n.Dir, n.Base, 0o777) })
}

func (r *restorer) create(c *change) error {
	if c.action == moveBack {
		err := r.move(c.staged, c.path)
		if err == nil {
			c.staged = ""
		}
		return err
	}
	if other := r.linkTo[c.before]; other != "" && r.link(other, c.path) == nil {
		return nil
	}
	n, err := r.tree.name(c.path)
	if err != nil {
		return err
	}
	err = r.recorder.Create(n, func() error {
		switch c.before.Kind() {
		case unix.S_IFDIR:
			return unix.Mkdirat(n.Dir, n.Base, toChange)
		case unix.S_IFIFO:
			return makeFIFO(n)
		case unix.S_IFLNK:
			target, err := io.ReadAll(r.find(c.before.fileVersion).reader())
			if err != nil {
				return err
			}
			return unix.Symlinkat(string(target), n.Dir, n.Base)
		}
		err := r.write(c, n, unix.O_CREAT|unix.O_EXCL)
		if err != nil && !errors.Is(err, unix.EEXIST) {
			_ = unix.Unlinkat(n.Dir, n.Base, 0) // a change that failed has no record
		}
		return err
	})
	if err == nil && len(c.before.names) > 1 {
		r.linkTo[c.before] = c.path
	}
	return err
}

func (r *restorer) link(oldPath, newPath string) error {
	old, n, release, err := r.both(oldPath, newPath)
	defer release()
	if err != nil {
		return err
	}
	// A change through the new name would not be recorded for the old one.
	_ = r.recorder.Write(old, func() error { return nil })
	return r.recorder.Create(n, func() error { return unix.Linkat(old.Dir, old.Base, n.Dir, n.Base, 0) })
}

func (r *restorer) rewrite(c *change) error {
	n, now, err := r.tree.look(c.path)
	if err == nil && now.Mode&0o200 == 0 {
		err = r.tree.chmod(n, now.Perm()|0o200)
	}
	if err != nil {
		return err
	}
	// The record must count even if the writing fails half way.
	if err = r.destroy(c, r.recorder.Write, func(pack.Name) error { return nil }); err == nil {
		err = r.write(c, n, unix.O_TRUNC)
	}
	if errors.Is(err, unix.ETXTBSY) { // a program that runs can only be replaced
		c.action = replace
		if err = r.vacate(c); err == nil {
			err = r.create(c)
		}
	}
	return err
}

func (r *restorer) write(c *change, n pack.Name, flags int) error {
	fd, err := unix.Openat(n.Dir, n.Base, flags|unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, c.before.Perm()&0o777)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), c.path)
	content, err := contentToRestore(c.path, r.find(c.before.fileVersion).reader())
	if err == nil {
		_, err = io.Copy(file, content)
	}
	// A source that is put back must look newer than what was built from its successor.
	if err == nil && (!c.now.Exists() || folded(c.path, r.roots) != "") {
		times := []unix.Timespec{unix.NsecToTimespec(c.before.Mtime), unix.NsecToTimespec(c.before.Mtime)}
		_ = unix.UtimesNanoAt(n.Dir, n.Base, times, unix.AT_SYMLINK_NOFOLLOW) // some disks have no times to set
	}
	return cmp.Or(err, file.Close())
}
