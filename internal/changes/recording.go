//go:build linux || darwin

package changes

import (
	"cmp"
	"errors"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

const (
	// The supervisor shows this often that it is alive. If it is killed, a file that
	// changed within grace of the last sign counts as the command's.
	heartbeat = 100 * time.Millisecond
	grace     = 250 * time.Millisecond

	// followAfter is the least age of a record when it is followed, by which time its
	// change has been made. What is younger when the command ends delays that end.
	followAfter = time.Second

	entryCost = 4096 // what an entry takes on the disk without its packs
	minLimit  = 64 << 10
)

// Recording is the entry of a command that runs. The methods of a nil Recording do nothing.
type Recording struct {
	store   *Store
	notice  func(string)
	denials atomic.Int32
	minor   atomic.Int32
	journal *os.File

	mu       sync.Mutex
	entry    entry
	file     *os.File // the entry's; nil if it could not be made, and once it is closed
	follower follower
	before   *snapshot // without the guard, until it has been compared
	wreck    wreck
	timer    *time.Timer
	followed time.Time
	sizes    []sizeAt // that the pack has had, and that have not been followed up to
	charged  int64    // how much of the pack the ledger knows
}

type sizeAt struct {
	size int64
	at   time.Time
}

// Begin adds a command to the project's history, just before it starts. It returns
// nil if the history is switched off. No failure keeps a command from running.
func Begin(s project.Dirs, p *policy.Policy, c Command) *Recording {
	if p.Undo.Off.Value {
		return nil
	}
	roots := writableRoots(p.Files)
	e := entry{Entry: Entry{Command: c.Text, Agent: c.Agent, Method: BySnapshot}, Roots: convert[[]byte](roots)}
	if c.Guarded {
		e.Method = ByGuard
	}
	r, err := Open(s, p).begin(e, c.Notice)
	switch {
	case err != nil && c.Guarded:
		// Nothing is amiss unless the command writes. The guard then says so, since this is no pack.
		r.journal, _ = os.Open(os.DevNull)
	case err == nil && !c.Guarded:
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.before, err = r.store.takeSnapshot(&r.entry, c.Notice); err != nil {
			r.entry.Incomplete = true
		}
	}
	if err != nil && !c.Guarded {
		c.Notice(pack.Unsaved("", err))
	}
	return r
}

func (s *Store) begin(e entry, notice func(string)) (*Recording, error) {
	r := &Recording{store: s, notice: notice, entry: e, followed: time.Now()}
	if err := os.MkdirAll(filepath.Join(s.dir, running), 0o700); err != nil {
		return r, err
	}
	s.recoverKilled()
	err := s.withLedger(func(l *ledger) error {
		l.Last, l.Used, l.Project, l.MaxAge = s.freeNumber(l.Last+1), l.Used+entryCost, s.dirs.Project, s.policy.Undo.MaxAge()
		r.entry.Version, r.entry.Number, r.entry.Time = version, l.Last, time.Now().UTC()
		return r.create(s.allowance(l, e.Method))
	})
	if err != nil {
		if r.file != nil {
			os.Remove(r.file.Name())
			os.Remove(s.file(r.entry.Number, packSuffix))
			r.file.Close()
			r.journal.Close()
		}
		r.file, r.journal, r.entry.Number = nil, nil, 0
		return r, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wreck.roots, r.follower.each = e.roots(), r.wreck.see
	r.timer = time.AfterFunc(heartbeat, r.tick)
	return r, nil
}

// freeNumber passes over entries whose supervisors died before they had told the ledger.
func (s *Store) freeNumber(number int) int {
	for unix.Access(s.runningFile(number), unix.F_OK) == nil || unix.Access(s.file(number, entrySuffix), unix.F_OK) == nil {
		number++
	}
	return number
}

// allowance gives a command half of what is free. So none can push older entries
// out, and however much one writes, the next still has room for small files.
// An undo must work in a full history too, and is the user's own doing.
func (s *Store) allowance(l *ledger, m Method) int64 {
	if m == ByUndo {
		return s.policy.Undo.MaxSize()
	}
	return max(0, s.policy.Undo.MaxSize()-l.Used) / 2
}

func (r *Recording) create(limit int64) (err error) {
	number := r.entry.Number
	if r.file, err = lock(r.store.runningFile(number), os.O_CREATE|os.O_EXCL|os.O_APPEND, lease.Sole); err != nil {
		return err
	}
	// Init inherits this lock, which so lasts for as long as anybody can write.
	if r.journal, err = lock(r.store.file(number, packSuffix), os.O_CREATE|os.O_TRUNC, lease.Sole); err != nil {
		return err
	}
	r.startFollower(limit)
	return cmp.Or(r.entry.writeTo(r.file), pack.Init(r.journal, pack.Header{Limit: limit}))
}

func (r *Recording) startFollower(limit int64) {
	r.follower = follower{
		file: r.store.file(r.entry.Number, leftSuffix), pack: r.journal, at: pack.Start,
		limit: max(limit/2, minLimit), tree: tree{roots: r.entry.roots()},
	}
}

// Number returns the command's number in the history, or zero if it has none.
func (r *Recording) Number() int {
	if r == nil {
		return 0
	}
	return r.entry.Number
}

// Journal returns the pack for the guard to write, or nil. Close closes it.
func (r *Recording) Journal() *os.File {
	if r == nil || r.entry.Method != ByGuard {
		return nil
	}
	return r.journal
}

// Denied counts a denial. Minor ones count only if the command fails, as they are printed only then.
func (r *Recording) Denied(minor bool) {
	switch {
	case r == nil:
	case minor:
		r.minor.Add(1)
	default:
		r.denials.Add(1)
	}
}

// Note records how a path is now, or that it is absent. It is for what the supervisor
// changes for the command, of which the guard's records come too early or not at all.
func (r *Recording) Note(path string, absent bool) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file != nil {
		r.follower.noteNow(path, absent)
	}
}

func (r *Recording) tick() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file == nil {
		return
	}
	next := heartbeat
	if r.entry.Status != nil {
		next = followAfter // only daemons are left, and may idle for days
	}
	defer r.timer.Reset(next)
	now := time.Now()
	_ = os.Chtimes(r.file.Name(), now, now) // after a kill, more files then count as changed since
	if r.entry.Method != ByGuard {
		return
	}
	grown := size(r.journal)
	r.charge(grown)
	var aged int64
	for r.sizes = append(r.sizes, sizeAt{grown, time.Now()}); now.Sub(r.sizes[0].at) >= followAfter; {
		aged, r.sizes = r.sizes[0].size, r.sizes[1:]
	}
	// Files that were still open are looked at again less often.
	if again := now.Sub(r.followed) >= followAfter; again || aged > r.follower.at {
		r.follower.advance(aged, pass{onlyNew: !again})
		if again {
			r.followed = time.Now()
		}
	}
}

// charge tells the ledger of a pack's growth, and lowers its limit if other
// commands have used up the room meanwhile.
func (r *Recording) charge(grown int64) {
	if grown-r.charged < 1<<20 {
		return
	}
	_ = r.store.withLedger(func(l *ledger) error { // pruning measures anew
		l.Used, r.charged = l.Used+grown-r.charged, grown
		header, err := pack.ReadHeader(r.journal)
		if limit := grown + r.store.allowance(l, ByGuard); err == nil && limit < header.Limit {
			_ = pack.SetLimit(r.journal, limit)
		}
		return nil
	})
}

// Settle notes the result when the command's own process has ended. With daemons,
// processes that it started may go on, and their changes are added until Close.
func (r *Recording) Settle(exit engine.Exit, daemons bool) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file == nil {
		return
	}
	if r.entry.Status = &exit.Code; exit.Signal != 0 {
		exit.Code = 128 + int(exit.Signal)
	}
	if exit.Code != 0 {
		r.denials.Add(r.minor.Load())
	}
	r.catchUp(pass{ended: true, final: !daemons || r.entry.Method != ByGuard})
	if line := r.wreck.verdict(r); line != "" {
		r.notice(line)
	}
	if daemons {
		_ = r.entry.writeTo(r.file) // Close tries again
	}
}

func (r *Recording) catchUp(p pass) {
	if r.before != nil {
		r.compare(p.notPast)
	}
	r.follower.advance(math.MaxInt64, p)
	header, err := pack.ReadHeader(r.journal)
	r.entry.Denials += int(r.denials.Swap(0))
	r.entry.Incomplete = r.entry.Incomplete || err != nil || header.Loss != pack.LostNothing
}

// Close ends the entry, once none of the command's processes is left.
func (r *Recording) Close() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file == nil {
		r.journal.Close() // it may be nil
		return
	}
	r.timer.Stop()
	r.catchUp(pass{ended: true, final: true})
	r.entry.End = time.Now().UTC()
	r.finish()
}

// Discard removes the entry of a command that was not seen to start. It stays if there
// are changes, since init may have died between starting the command and saying so.
func (r *Recording) Discard() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.journal.Close() // it may be nil
	if r.file == nil {
		return
	}
	r.timer.Stop()
	if r.catchUp(pass{ended: true, final: true}); size(r.journal) > pack.Start {
		r.entry.Status, r.entry.End = new(failed), time.Now().UTC()
		r.finish()
		return
	}
	os.Remove(r.journal.Name())
	os.Remove(r.file.Name())
	unlock(r.file)
	r.file = nil
	_ = r.store.withLedger(func(l *ledger) error { // otherwise its number stays unused
		if l.Used -= entryCost; l.Last == r.entry.Number {
			l.Last--
		}
		return nil
	})
}

func (r *Recording) finish() {
	s, e := r.store, &r.entry
	packed, noted := size(r.journal), r.follower.close()
	if packed <= pack.Start {
		packed, e.Counted = 0, true
		os.Remove(r.journal.Name())
	}
	e.Packed = packed
	// What fails here is done by whoever finds the entry unlocked.
	if e.writeTo(r.file) == nil {
		_ = os.Rename(r.file.Name(), s.file(e.Number, entrySuffix))
	}
	unlock(r.journal)
	unlock(r.file)
	r.file = nil
	if packed == 0 && e.Number%pruneEvery != 1 {
		return
	}
	var due bool
	_ = s.withLedger(func(l *ledger) error { // pruning measures anew
		l.Used += packed + noted - r.charged
		due = s.pruningDue(l, e.Number, packed)
		return nil
	})
	if due {
		s.prune()
	}
}

// recoverKilled closes the entries whose supervisors have died.
func (s *Store) recoverKilled() {
	list, _ := numbers(filepath.Join(s.dir, running)) // those who need the entries get the error
	for _, number := range list {
		if f, err := lock(s.runningFile(number), os.O_APPEND, lease.TrySole); err == nil {
			s.recoverEntry(number, f)
		}
	}
}

func (s *Store) recoverEntry(number int, f *os.File) {
	e, err := readEntry(f.Name())
	info, statErr := f.Stat()
	if err != nil || statErr != nil {
		// It has been closed just now, is about to be locked, or was never written.
		if errors.Is(err, errEmpty) && statErr == nil && time.Since(info.ModTime()) > time.Minute {
			os.Remove(f.Name())
		}
		unlock(f)
		return
	}
	r := &Recording{store: s, notice: func(string) {}, entry: *e, file: f}
	// Init dies a moment after its supervisor.
	for tries := 0; r.journal == nil; tries++ {
		r.journal, err = lock(s.file(number, packSuffix), os.O_CREATE, lease.TrySole)
		if err != nil && (!errors.Is(err, lease.ErrHeld) || tries == 500) {
			unlock(f)
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond)
		}
	}
	if e.End.IsZero() && (size(r.journal) > 0 || e.Method == BySnapshot) {
		alive := info.ModTime()
		if packInfo, err := r.journal.Stat(); err == nil && packInfo.ModTime().After(alive) {
			alive = packInfo.ModTime()
		}
		r.entry.End = alive.Add(grace).UTC()
		r.startFollower(s.policy.Undo.MaxSize())
		r.before = s.snapshotOf(number)
		r.catchUp(pass{ended: true, final: true, notPast: r.entry.end()})
	}
	// What comes after this moment is somebody else's, even within the grace.
	if now := time.Now().UTC(); r.entry.End.IsZero() || now.Before(r.entry.End) {
		r.entry.End = now
	}
	r.finish()
}
