//go:build linux

package held

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/drafts"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/known"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// Desk answers one sandbox's guards. It is safe for concurrent use, and works at its
// zero value. While the sandbox has no process it keeps nothing open, and what happens
// to a repository then is the user's doing.
type Desk struct {
	mu        sync.Mutex
	id        string // tells its placeholders from other sandboxes'
	store     *Store // the latest command's, for what does not depend on the rules
	visit     known.Visit
	inotify   int
	closes    *os.File            // the same descriptor; nil until there is a draft
	drafts    map[int]*draft      // by watch
	commands  map[uint64]*Command // until both End and Gone
	latest    *Command            // no guard has a request before the first
	removals  map[string]author   // that may yet turn out to follow a checkout
	installed map[string]bool     // the paths that have had known content since the sandbox was last idle
	untold    outcome             // of the commands that have ended, for the next to end
	spare     room                // in the store, at the last count
}

// Command is one command of the sandbox.
type Command struct {
	ID     uint64
	Text   func() string // without secrets
	Number func() int    // in the history; zero if it has none

	// Note tells the history how a path is now, or that it counts as absent. The host's
	// files can be changed for a command long after its call.
	Note func(path string, absent bool)

	store   *Store
	started time.Time
	usedGit bool
	ended   bool
	gone    bool
	outcome outcome
}

// author is a command, with the store under the rules of the guard that spoke for it.
// The commands of a session may each have their own.
type author struct {
	*Command
	store *Store
}

// replace changes a file on the host.
func (a author) replace(path string, old, next *File) error {
	return a.store.replace(path, old, next, a.Note)
}

// outcome is what a command is to be told at its end.
type outcome struct {
	touched map[[2]string]bool // paths and keys
	notices []string
}

// Begin is called before a command starts, with or without the guard. Unless it fails,
// End and Gone must follow, in either order.
func (d *Desk) Begin(c *Command, s project.Dirs, p *policy.Policy) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.id == "" {
		d.id = strconv.FormatUint(rand.Uint64(), 36)
		d.drafts, d.commands, d.removals = map[int]*draft{}, map[uint64]*Command{}, map[string]author{}
		d.installed = map[string]bool{}
	}
	c.store, c.started = NewStore(s, p), time.Now()
	if err := d.visit.Enter(s, p, c.store.rules, c.store.git); err != nil {
		if len(d.commands) == 0 {
			d.visit.Leave()
		}
		return err
	}
	d.commands[c.ID], d.latest, d.store = c, c, c.store
	if d.store.unused() {
		return nil
	}
	_ = d.withStore(func() error { // End reports the same error
		// A placeholder from a crash would look like the user's file.
		d.store.sweep(func(placeholder) bool { return false })
		d.showFolders(c)
		return d.store.syncGit() // the user may have edited a file that git takes for unchanged
	})
	return nil
}

// showFolders brings back the new folders in which changes wait, so that a command can add to them.
func (d *Desk) showFolders(c *Command) {
	s := c.store
	changes, _ := s.all()
	for _, change := range changes {
		for _, dir := range slices.Backward(s.protectedAbove(change.Path)) {
			if s.rules.Granted(dir) {
				_ = s.place(placeholder{Path: dir, Folder: true, Desk: d.id, Command: c.ID}, 0o755) // it may be there
			}
		}
	}
}

// Connect returns the end of a connection for a guard that enforces p, and what to call
// once that guard has gone.
func (d *Desk) Connect(s project.Dirs, p *policy.Policy) (theirs *os.File, ended func(), err error) {
	conn, theirs, err := drafts.Pair()
	if err != nil {
		return nil, nil, err
	}
	var serving sync.WaitGroup
	serving.Go(func() { d.serve(conn, sync.OnceValue(func() *Store { return NewStore(s, p) })) })
	return theirs, func() {
		_ = unix.Shutdown(int(conn), unix.SHUT_RDWR) // ends serve
		serving.Wait()
		unix.Close(int(conn))
	}, nil
}

// Expose notes that the user has let the sandbox reach a host.
func (d *Desk) Expose() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.visit.Expose()
}

// Gone is called once a command has no process left.
func (d *Desk) Gone(c *Command) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c.ended && !d.store.unused() {
		_ = d.withStore(func() error { // there is no command left to tell
			d.tidyAfter(c)
			return c.store.syncGit()
		})
	}
	c.gone = true
	d.depart(c)
}

// tidyAfter settles what a command has left open, and returns the empty folders that it has cleared.
func (d *Desk) tidyAfter(c *Command) (folders []string) {
	d.settleAll(func(open *draft) bool { return open.author.Command == c })
	d.settleRemovals()
	// The user is told that the other removals wait, so no later checkout may carry them out.
	maps.DeleteFunc(d.removals, func(_ string, by author) bool { return by.Command == c || by.ended })
	return d.store.sweep(func(p placeholder) bool {
		if p.Folder {
			return p.Desk == d.id && d.isAlone(c) // another command may be using it
		}
		owner := d.commands[p.Command]
		return p.Desk == d.id && (owner == c || owner == nil || owner.ended)
	})
}

// isAlone holds if no other command's own process is running.
func (d *Desk) isAlone(c *Command) bool {
	for _, other := range d.commands {
		if other != c && !other.ended {
			return false
		}
	}
	return true
}

// depart forgets a command after both End and Gone, and tidies up after the last.
func (d *Desk) depart(c *Command) {
	if c.ended && c.gone {
		delete(d.commands, c.ID)
	}
	if len(d.commands) > 0 {
		return
	}
	if len(d.drafts) > 0 || len(d.untold.touched) > 0 {
		_ = d.withStore(func() error { // there is no command left to tell
			d.settleAll(func(*draft) bool { return true })
			d.store.sweep(func(p placeholder) bool { return p.Desk == d.id })
			return d.store.syncGit()
		})
	}
	for watch := range d.drafts {
		d.discard(watch)
	}
	if d.closes != nil {
		go d.closes.Close() // the kernel waits for a grace period
		d.closes = nil
	}
	clear(d.installed)
	clear(d.removals)
	d.visit.Leave()
}

// withStore runs do alone, among all the project's sandboxes, with closed drafts
// settled. The caller holds d.mu.
func (d *Desk) withStore(do func() error) error {
	defer d.visit.Rest()
	unlock, err := d.store.lock()
	if err != nil {
		return err
	}
	defer unlock()
	d.settleClosed()
	return do()
}

func (d *Desk) serve(conn drafts.Conn, store func() *Store) {
	for {
		m, fd, err := conn.Receive()
		if err != nil {
			return
		}
		r := request{Desk: d, Message: m, store: store()}
		if fd >= 0 {
			r.source = os.NewFile(uintptr(fd), m.Path)
		}
		var answer drafts.Message
		d.mu.Lock()
		if err := r.handle(); err != nil {
			answer.Errno = uint32(r.refusal(err))
		}
		d.mu.Unlock()
		file := -1
		if r.reply != nil {
			file = int(r.reply.Fd())
		}
		_ = conn.Send(answer, file) // the next Receive finds that the guard has gone
		r.source.Close()
		r.reply.Close()
	}
}

// refusal gives the caller an error number, and tells the user what that cannot.
func (r *request) refusal(err error) unix.Errno {
	if errno, plain := err.(unix.Errno); plain { //nolint:errorlint // a bare number is the call's own result
		return errno
	}
	r.tell(r.author().Command, "could not hold the change to "+r.store.Name(r.Path)+": "+err.Error())
	if errors.Is(err, errFull) {
		return unix.EDQUOT
	}
	return unix.EACCES
}

// outcomeOf returns where a command's news go. A daemon's reach the next command.
func (d *Desk) outcomeOf(c *Command) *outcome {
	if c.ended {
		return &d.untold
	}
	return &c.outcome
}

func (d *Desk) tell(c *Command, line string) {
	const most = 8
	if o := d.outcomeOf(c); len(o.notices) < most && !slices.Contains(o.notices, line) {
		o.notices = append(o.notices, line)
	}
}

func (d *Desk) touch(c *Command, path, key string) {
	o := d.outcomeOf(c)
	if o.touched == nil {
		o.touched = map[[2]string]bool{}
	}
	if len(o.touched) < 2*maxChanges {
		o.touched[[2]string{path, key}] = true
	}
}
