//go:build linux || darwin

package changes

import (
	"cmp"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// change is what some commands did to one path, all in all.
type change struct {
	path   string
	before *original // never nil; without a state if nothing was there
	after  fileVersion

	// unsure says that something may be there, but that its state was not noted.
	unsure bool

	stayed   bool    // it is still the same file
	to, from *change // where its file has moved to, and where the present one came from
	idle     bool    // it ended as it began
	foreign  bool    // somebody else has had a hand in it

	first, last, noted int64 // when it was touched, and when after was noted

	step // what an undo does about it
}

// lost reports whether the old content is neither saved nor still in its file.
func (c *change) lost() bool { return c.before.written && !c.before.saved.ok() }

// effect is the net effect of some commands.
type effect struct {
	store      *Store
	history    []*entry // all of it
	entries    []*entry
	roots      []string
	start, end int64

	changes []*change // sorted by path
	byPath  map[string]*change

	// crossed says that another command moved folders or git's own files meanwhile,
	// so that the states from before need not have existed together.
	crossed bool

	tree  tree
	files []*os.File
	later map[fingerprint]content // see find
}

// load replays the entries, and after them the unfinished undos of them.
func (s *Store) load(history, entries, repairs []*entry) (*effect, error) {
	e := &effect{store: s, history: history, entries: slices.Concat(entries, repairs), byPath: map[string]*change{}}
	var events []event
	for i, one := range e.entries {
		e.roots = append(e.roots, one.roots()...)
		e.start, e.end = min(cmp.Or(e.start, one.end()), one.Time.UnixNano()), max(e.end, one.end())
		for _, suffix := range [...]string{packSuffix, leftSuffix} {
			err := e.read(one, suffix, func(ev event) {
				ev.repairs = i >= len(entries)
				events = append(events, ev)
			})
			if err != nil {
				e.close()
				return nil, err
			}
		}
	}
	// The wider of two nested roots comes first.
	e.roots = slices.Compact(slices.Sorted(slices.Values(e.roots)))
	e.tree.roots = e.roots
	ordered := make([]*event, len(events))
	for i := range events {
		ordered[i] = &events[i]
	}
	slices.SortStableFunc(ordered, func(a, b *event) int { return cmp.Compare(a.Time, b.Time) })
	r := newReplay()
	for _, ev := range ordered {
		r.apply(ev)
	}
	e.collect(r)
	if err := e.separate(); err != nil {
		e.close()
		return nil, err
	}
	for _, c := range e.changes {
		c.idle = !c.unsure && c.before.Mode == c.after.Mode && sameVersion(c.path, c.before.fileVersion, c.after)
	}
	return e, nil
}

// read passes on the records of changes that were made. The pack stays open until close.
func (e *effect) read(one *entry, suffix string, each func(event)) error {
	f, _, err := e.store.openPack(one.Number, suffix)
	if f == nil {
		return err
	}
	e.files = append(e.files, f)
	var latest int64
	for r, err := range pack.Records(f, pack.Start) {
		if err != nil {
			return err
		}
		// A pack's own order holds, whatever the clock has done.
		latest = max(latest, r.Time)
		ev := event{Record: *r, by: one}
		if ev.Time = latest; r.Content == pack.Saved {
			ev.content = content{f, r.DataAt, r.DataSize}
		}
		if r.Status == pack.Done {
			each(ev)
		}
	}
	return nil
}

func (e *effect) close() {
	e.tree.close()
	for _, f := range e.files {
		f.Close()
	}
}

func (e *effect) at(p string) *change {
	if e.byPath[p] == nil {
		e.byPath[p] = &change{path: p, before: &original{}}
	}
	return e.byPath[p]
}

func (e *effect) collect(r *replay) {
	for p, n := range r.origins {
		c := e.at(p)
		c.before, c.first, c.last = n.original, n.first, n.last
		c.before.names = append(c.before.names, c)
	}
	r.root.visit("/", func(p string, n *node) {
		if n.by == nil {
			return // a folder on the way
		}
		c := e.at(p)
		c.first, c.last = min(cmp.Or(c.first, n.first), cmp.Or(n.first, c.first)), max(c.last, n.last)
		// A change through another name may have come after the note.
		if c.unsure = n.left == nil || r.shared[inodeIn(n.left.State)] > n.left.Time; !c.unsure {
			c.after, c.noted = n.left.version(), n.left.Time
		}
		c.foreign, c.stayed = n.foreign, r.origins[p] == n
		if !c.stayed && r.origins[n.origin] == n && !n.original.IsDir() {
			c.from = e.at(n.origin)
			c.from.to = c
		}
	})
	// A socket means nothing without its process.
	maps.DeleteFunc(e.byPath, func(_ string, c *change) bool {
		if !restorable(c.before.State) {
			c.before, c.stayed, c.to = &original{}, false, nil
		}
		return !c.before.Exists() && !c.after.Exists() && !c.unsure
	})
	e.sort()
}

func (e *effect) sort() {
	e.changes = slices.SortedFunc(maps.Values(e.byPath), func(a, b *change) int { return strings.Compare(a.path, b.path) })
}

// separate tells these commands' changes from those of others that ran meanwhile.
func (e *effect) separate() error {
	for _, other := range e.history {
		if other.end() < e.start || other.Time.UnixNano() > e.end || slices.Contains(e.entries, other) {
			continue
		}
		err := e.read(other, packSuffix, func(ev event) {
			if ev.Time < e.start || ev.Time > e.end {
				return
			}
			moves := ev.Op == pack.Exchange || ev.Op == pack.Move && ev.IsDir()
			isPart := func(p string) bool { return gitrules.PartOf(strings.ToLower(path.Base(p))) != gitrules.Ordinary }
			e.crossed = e.crossed || moves || isPart(ev.Path) || isPart(ev.To)
			c := e.byPath[ev.Path]
			switch {
			case c == nil || ev.IsDir() || other.Method == BySnapshot || ev.Time < c.first:
			case ev.Time < c.last:
				c.foreign = true
			case ev.Op != pack.Create && (c.unsure || ev.Time < c.noted):
				// What the other found is what these commands left.
				c.after, c.unsure, c.noted = ev.version(), false, ev.Time
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// settle takes what is there now for what was left, where that was not noted and
// nothing has changed since.
func (e *effect) settle() {
	for _, c := range e.changes {
		if !c.unsure {
			continue
		}
		if now, err := e.tree.stat(c.path); err == nil && (now.Ctime <= e.end || now.IsDir()) {
			c.after, c.unsure = fileVersion{State: now}, false
			c.idle = c.before.Mode == now.Mode && e.holds(c.path, now, c.before.fileVersion)
		}
	}
}

func (e *effect) counts() (n Counts) {
	for _, c := range e.changes {
		n.add(c)
	}
	return n
}

func (n *Counts) add(c *change) {
	was, is := c.before.Exists() && !c.before.IsDir(), c.unsure || c.after.Exists() && !c.after.IsDir()
	switch {
	case c.idle:
	case was && is:
		n.Changed++
	case was:
		n.Removed++
	case is:
		n.Added++
	default:
		n.Folders++
	}
}

// count works out an entry's counts when they are first wanted, which spares each
// command the time and the memory.
func (s *Store) count(one *entry, history []*entry) (Counts, error) {
	if one.Counted {
		return one.Counts, nil
	}
	e, err := s.load(history, []*entry{one}, nil)
	if err != nil {
		return Counts{}, err
	}
	defer e.close()
	e.settle()
	if one.Counts = e.counts(); !one.Running {
		one.Counted = true
		_ = s.update(one) // they can be counted again
	}
	return one.Counts, nil
}
