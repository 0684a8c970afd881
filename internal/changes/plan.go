//go:build linux || darwin

package changes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// action is what an undo does at a path.
type action uint8

const (
	ignore   action = iota // it is not selected, or the commands left it as they found it
	done                   // it is as it was
	leave                  // for a reason
	remove                 // nothing was there
	setMode                // only that differs
	rewrite                // in place, which keeps the file's owner, attributes and other names
	replace                // with a new file, link or folder
	moveBack               // its file is under another name
)

func (a action) acts() bool { return a > leave }

// step is the part of a change that an undo fills in.
type step struct {
	action action
	now    pack.State
	why    string // it is left
	forces bool   // it is not as the commands left it, but the user insists
	staged string // where its file waits to be moved back
}

// leaveFor also says whether that is news.
func (c *change) leaveFor(why string) bool {
	news := c.action.acts()
	if news {
		c.action, c.why = leave, why
	}
	return news
}

// The reasons that --force overrides start alike.
const (
	changedSince = "changed since"
	removedSince = changedSince + ": it has been removed"
	changedAlong = changedSince + ", or meanwhile, by somebody else"
)

// Undo is a plan to take changes back.
type Undo struct {
	*effect
	which   Selection
	force   bool
	targets []*entry
	repairs []*entry // earlier attempts that did not finish
	lock    *os.File
}

// PlanUndo changes nothing. With force, the plan also covers what has been changed since.
func (s *Store) PlanUndo(which Selection, force bool) (*Undo, error) {
	held, err := lock(filepath.Join(s.dir, "undo.lock"), os.O_CREATE, lease.TrySole)
	switch {
	case errors.Is(err, lease.ErrHeld):
		return nil, errors.New("another undo is at work in this project")
	case errors.Is(err, unix.ENOENT):
		return nil, s.noChanges(which)
	case err != nil:
		return nil, err
	}
	u := &Undo{which: which, force: force, lock: held}
	history, _, err := s.entries()
	if err == nil {
		err = u.chooseTargets(s, history)
	}
	if err == nil {
		u.effect, err = s.load(history, u.targets, u.repairs)
	}
	if err != nil {
		unlock(held)
		return nil, err
	}
	u.tree.need = toLook
	u.settle()
	u.addOtherNames()
	u.plan()
	return u, nil
}

// Close releases the plan.
func (u *Undo) Close() {
	u.close()
	unlock(u.lock)
}

// An undo's status says how far it got.
const (
	leftSome = 1
	failed   = posix.StatusFailed
)

func (e *entry) unfinished() bool {
	return e.Method == ByUndo && (e.Status == nil || *e.Status == failed)
}

func (u *Undo) chooseTargets(s *Store, history []*entry) (err error) {
	if u.targets, err = s.choose(history, u.which); err != nil {
		return err
	}
	last := u.targets[len(u.targets)-1]
	// Running it again means going on with it, not taking it back.
	again := last.unfinished() || u.force && last.Method == ByUndo && *last.Status == leftSome
	if u.which.Number == 0 && again {
		u.targets = numbered(history, last.Undoes)
		if len(u.which.Paths) == 0 {
			u.which.Paths = convert[string](last.Paths)
		}
	}
	if len(u.targets) == 0 {
		return fmt.Errorf("the commands that undo %d was taking back have left the history", last.Number)
	}
	for _, e := range history {
		if e.Method == ByUndo && slices.Equal(e.Undoes, numbersOf(u.targets)) {
			if u.repairs = append(u.repairs, e); !e.unfinished() {
				u.repairs = nil
			}
		}
	}
	for _, e := range u.targets {
		if e.Running && e.Status == nil {
			return fmt.Errorf("command %d is still running: wait for it, or stop it", e.Number)
		}
	}
	return nil
}

// plan decides on a step for each change, by what is on the disk now.
func (u *Undo) plan() {
	defer u.tree.close()
	selected := u.selected()
	for _, c := range u.changes {
		if c.step = (step{}); selected[c] {
			u.judge(c)
		}
	}
	for _, c := range u.changes {
		u.findSource(c)
	}
	u.relink()
	u.protect()
	u.spareRepositories()
	for u.keepPairs() || u.keepFolders() {
	}
}

// selected adds to the chosen paths the other end of each move, and the folders around them.
func (u *Undo) selected() map[*change]bool {
	selected := map[*change]bool{}
	var add func(*change)
	add = func(c *change) {
		if c == nil || selected[c] {
			return
		}
		selected[c] = true
		add(c.to)
		add(c.from)
		if parent := u.byPath[policy.Parent(c.path)]; parent != nil && c.before.Exists() && !parent.after.IsDir() {
			add(parent)
		}
	}
	for _, c := range u.changes {
		if u.which.covers(c.path) {
			add(c)
		}
	}
	return selected
}

func (u *Undo) judge(c *change) {
	var err error
	if c.now, err = u.tree.stat(c.path); err != nil {
		c.action, c.why = leave, errorText(err)
		return
	}
	if c.now.Kind() == unix.S_IFSOCK && !c.before.Exists() && !c.after.Exists() {
		return
	}
	sameContent := u.holds(c.path, c.now, c.before.fileVersion)
	// An equal file that has become a second name of another is not as it was. Nor is
	// one that only looks like the file that has moved away.
	merged := !c.stayed && c.now.Links > 1 && !c.now.IsDir() && c.now.SameInode(c.after.State)
	lookalike := c.to != nil && !c.before.saved.ok() && !c.now.SameInode(c.before.State) && c.now.SameInode(c.after.State)
	sameContent = sameContent && !merged && !lookalike
	contentFits := sameContent && (c.stayed || c.now.IsDir())
	neverWritten := c.stayed && !c.before.written && c.now.Kind() == c.before.Kind()
	switch {
	case sameContent && (c.now.Mode == c.before.Mode || c.now.Kind() == unix.S_IFLNK):
		c.action = done
		return
	case c.idle && !merged && c.to == nil && c.from == nil:
		return
	case !c.before.Exists():
		c.action = remove
	case contentFits, neverWritten:
		c.action = setMode
	default:
		c.action = replace
	}
	if why := u.conflict(c); why != "" && !u.force {
		c.leaveFor(why)
	} else {
		c.forces = why != ""
	}
}

// conflict says why a path is not as the commands left it.
func (u *Undo) conflict(c *change) string {
	switch {
	case c.foreign:
		return changedAlong
	case !c.now.Exists() && c.after.Exists():
		return removedSince
	case c.unsure && c.now.Exists(), c.now.Mode != c.after.Mode, !u.holds(c.path, c.now, c.after):
		return changedSince
	}
	return ""
}

// findSource decides where the old content of a file comes from.
func (u *Undo) findSource(c *change) {
	if c.action != replace || !c.before.HasContent() {
		return
	}
	ownFile := c.now.Links == 1 || c.now.SameInode(c.before.State) || c.now.SameInode(c.after.State)
	intact := c.to != nil && (!c.before.written || c.lost() && !edited(c.before.State, c.to.after.State))
	switch {
	case intact && u.mayTake(c.to):
		c.action = moveBack
	case !u.find(c.before.fileVersion).ok() && c.to != nil && !c.lost():
		c.leaveFor(changedSince + ": it was moved to " + u.show(c.to.path))
	case !u.find(c.before.fileVersion).ok():
		c.leaveFor("its content was not saved")
	case c.stayed && c.now.IsFile() && c.before.IsFile() && ownFile:
		c.action = rewrite
	}
}

// mayTake reports whether the file that was moved to c can leave it again.
func (u *Undo) mayTake(c *change) bool {
	if c.now.Kind() != c.from.before.Kind() {
		return false
	}
	// It may have replaced an equal file, which then has to be written again.
	if equalToOld := c.action == done || c.action == setMode; equalToOld && u.conflict(c) == "" {
		c.action = replace
		u.findSource(c)
	}
	return c.action.acts()
}

// keepPairs leaves one end of a move if the other is left, since the file may be
// the only copy. It reports whether it has changed the plan.
func (u *Undo) keepPairs() (changed bool) {
	var keep func(*change)
	keep = func(c *change) {
		if c.to != nil && c.to.leaveFor("it was moved from "+u.show(c.path)+", which is left") {
			changed = true
			keep(c.to)
		}
		if c.from != nil && c.from.action == moveBack && c.from.leaveFor("it was moved to "+u.show(c.path)+", which is left") {
			changed = true
			keep(c.from)
		}
	}
	for _, c := range u.changes {
		if c.action == leave {
			keep(c)
		}
	}
	return changed
}

// keepFolders leaves a folder that will not be empty, and what has no folder to go into.
func (u *Undo) keepFolders() (changed bool) {
	for _, c := range slices.Backward(u.changes) {
		if c.action.acts() && c.now.IsDir() && !c.before.IsDir() {
			if staying := u.staysIn(c.path); staying != "" {
				changed = c.leaveFor("it holds " + u.show(staying))
			}
		}
	}
	for _, c := range u.changes {
		if c.action.acts() && c.before.Exists() && !c.now.Exists() {
			if blocker := u.blocks(c.path); blocker != "" {
				changed = c.leaveFor(u.show(blocker) + " is no longer a folder")
			}
		}
	}
	return changed
}

// staysIn returns a path in dir that the undo does not remove, or "".
func (u *Undo) staysIn(dir string) string {
	paths, _ := u.tree.list(dir) // removing it then gives the error
	for _, p := range paths {
		if c := u.byPath[p]; (c == nil || c.action != remove) && !u.isStaleSocket(p) {
			return p
		}
	}
	return ""
}

// isStaleSocket recognises a socket that the commands bound, which is not recorded.
func (u *Undo) isStaleSocket(p string) bool {
	s, _ := u.tree.stat(p) // it is then none
	return s.Kind() == unix.S_IFSOCK && s.Ctime <= u.end
}

// blocks returns what will stand in the place of one of p's folders, or "".
func (u *Undo) blocks(p string) string {
	for dir := policy.Parent(p); rootOf(dir, u.roots) != ""; dir = policy.Parent(dir) {
		if c := u.byPath[dir]; c != nil && c.action.acts() && c.before.Exists() {
			if c.before.IsDir() {
				return "" // it has been looked at before p
			}
			return dir
		}
		if s, _ := u.tree.stat(dir); s.IsDir() { // judge has met the error
			return ""
		} else if s.Exists() {
			return dir
		}
	}
	return ""
}

// show spells a path from the project.
func (e *effect) show(p string) string { return strings.TrimPrefix(p, e.store.dirs.Project+"/") }

func errorText(err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno.Error()
	}
	return err.Error()
}
