//go:build linux

package held

import (
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/drafts"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/known"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// Desk answers one sandbox's guards. It is safe for concurrent use.
type Desk struct {
	id       string // tells its placeholders from other sandboxes'
	watching sync.WaitGroup

	mu       sync.Mutex
	store    *Store
	visit    *known.Visit
	closed   bool
	inotify  int
	closes   *os.File       // the same descriptor; nil until the first draft
	drafts   map[int]*draft // by watch
	commands map[uint64]*Command
	latest   *Command        // no guard has a request before the first
	removals map[string]bool // that may yet turn out to follow a checkout
	untold   outcome         // of the commands that have ended, for the next to end
}

// Command is one command of the sandbox.
type Command struct {
	ID     uint64
	Text   func() string // without secrets
	Number func() int    // in the history; zero if it has none

	started time.Time
	ended   bool
	outcome outcome
}

// outcome is what a command is to be told at its end.
type outcome struct {
	touched map[[2]string]bool // paths and keys
	notices []string
}

// Open is called before a sandbox starts, with or without the guard.
func Open(s project.Dirs, p *policy.Policy) (*Desk, error) {
	d := &Desk{
		id: strconv.FormatUint(rand.Uint64(), 36), store: NewStore(s, p), drafts: map[int]*draft{}, commands: map[uint64]*Command{},
		removals: map[string]bool{},
	}
	var err error
	if d.visit, err = known.Enter(s, p, d.store.git); err != nil {
		return nil, err
	}
	if !d.store.unused() {
		// A placeholder from a crash would get a mount, and look like the user's file.
		_ = d.locked(func() error { d.store.sweep(func(placeholder) bool { return false }); return nil })
	}
	return d, nil
}

// Extend is called before other rules come into force in the sandbox.
func (d *Desk) Extend(p *policy.Policy) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.visit.Extend(d.store.dirs, p, hostgit.Find(d.store.dirs, p.Matcher()))
}

// Enforce gives the desk the final policy, before a guard is connected under it.
func (d *Desk) Enforce(p *policy.Policy) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.store = NewStore(d.store.dirs, p)
}

// Connect returns a guard's end of a connection, and what to call once that guard has gone.
func (d *Desk) Connect() (theirs *os.File, ended func(), err error) {
	conn, theirs, err := drafts.Pair()
	if err != nil {
		return nil, nil, err
	}
	var serving sync.WaitGroup
	serving.Go(func() { d.serve(conn) })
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

// Begin is called before a command starts.
func (d *Desk) Begin(c *Command) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c.started = time.Now()
	d.commands[c.ID], d.latest = c, c
}

// Close is called once the sandbox has no process left.
func (d *Desk) Close() {
	d.mu.Lock()
	busy := len(d.drafts) > 0 || len(d.untold.touched) > 0
	d.mu.Unlock()
	if busy {
		_ = d.locked(func() error { // there is no command left to tell
			d.settleAll(func(*draft) bool { return true })
			d.store.sweep(func(p placeholder) bool { return p.Desk == d.id })
			return d.store.syncGit("")
		})
	}
	d.mu.Lock()
	d.closes.Close() // it may be nil
	d.closes, d.closed = nil, true
	d.mu.Unlock()
	d.watching.Wait()
	for _, open := range d.drafts {
		open.file.Close()
	}
	d.visit.Leave()
}

// locked runs do alone, among all the project's sandboxes, with closed drafts settled.
func (d *Desk) locked(do func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.withStore(do)
}

// withStore is locked for a caller that holds d.mu.
func (d *Desk) withStore(do func() error) error {
	if d.closed {
		return unix.EIO
	}
	defer d.visit.Rest()
	unlock, err := d.store.lock()
	if err != nil {
		return err
	}
	defer unlock()
	d.settleClosed()
	return do()
}

func (d *Desk) serve(conn drafts.Conn) {
	for {
		m, fd, err := conn.Receive()
		if err != nil {
			return
		}
		r := request{Desk: d, Message: m}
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
	r.tell(r.author(), "could not hold the change to "+r.store.Name(r.Path)+": "+err.Error())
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
	if o := d.outcomeOf(c); len(o.notices) < most {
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
