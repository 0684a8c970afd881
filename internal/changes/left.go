//go:build linux || darwin

package changes

import (
	"cmp"
	"io"
	"math"
	"os"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
)

// What a command leaves is kept up to these limits, so that its diff can be shown
// after the files have changed again. Beyond them a file is known by its size and time.
const (
	keptFiles    = 500
	keptBytes    = 16 << 20
	keptFileSize = 1 << 20
	keptIndex    = 8 << 20 // git's index, which any git status may write anew

	maxOpen = 4096    // files that are watched until they are closed
	maxSeen = 1 << 15 // paths that one pass remembers having noted
)

// follower reads a pack as it grows, and notes how the command has left each path.
// It does so soon after a file is closed, so that a later edit by the user is not
// taken for the command's, even if that runs for hours.
type follower struct {
	file  string   // where the notes go
	pack  *os.File // the command's
	limit int64
	tree  tree
	each  func(*pack.Record) // sees every change once

	at    int64           // the next record
	open  map[string]bool // files that were still open for writing
	out   *os.File
	notes *pack.Writer

	files int // that have been kept, and their size
	bytes int64
}

// pass is one look at the disk.
type pass struct {
	*follower
	final   bool  // no process is left that could write
	ended   bool  // the command's own process has ended, so even open files are noted
	onlyNew bool  // files that were open at the last look are not looked at
	notPast int64 // a file that was changed later is somebody else's
	seen    map[string]bool
}

// advance notes the changes that were recorded before the offset end.
func (f *follower) advance(end int64, p pass) {
	p.follower, p.seen, p.notPast = f, map[string]bool{}, cmp.Or(p.notPast, math.MaxInt64)
	// While the command runs, it would notice a folder being unlocked.
	if f.tree.need = 0; p.ended {
		f.tree.need = toLook
	}
	defer f.tree.close()
	defer f.flush()
	if open := f.open; !p.onlyNew || open == nil {
		f.open = map[string]bool{}
		for path := range open {
			p.note(path, false)
		}
	}
	for r, err := range pack.Records(f.pack, f.at) {
		if err != nil {
			return // whoever reads the entry is told
		}
		if r.At >= end || r.Status == pack.Pending && !p.final {
			return
		}
		if r.Status == pack.Pending {
			p.decide(r)
		}
		if f.at = r.End(); r.Status == pack.Done {
			p.follow(r)
		}
	}
}

func (f *follower) noteNow(path string, absent bool) {
	f.tree.need = 0 // commands are running
	defer f.tree.close()
	defer f.flush()
	if absent {
		f.write(pack.Name{Path: path}, pack.State{}, false)
	} else if n, s, err := f.tree.look(path); err == nil {
		f.write(n, s, true)
	}
}

// decide finds out whether a change was made whose recorder died at that moment.
func (p *pass) decide(r *pack.Record) {
	now, _ := p.tree.stat(r.Path) // what cannot be seen is taken to have gone
	if r.Status = pack.Done; now.SameInode(r.State) {
		r.Status = pack.Failed
	}
	_ = pack.SetStatus(p.pack, r.At, r.Status) // it then counts as not made
}

func (p *pass) follow(r *pack.Record) {
	if p.each != nil {
		p.each(r)
	}
	switch r.Op {
	case pack.Create, pack.Modify, pack.Chmod:
		p.note(r.Path, false)
	case pack.Exchange:
		p.note(r.Path, true)
		p.note(r.To, true)
	case pack.Move:
		p.note(r.To, true)
	default:
	}
}

// note records the state of a path. Of one that was moved, it records all that is in it.
func (p *pass) note(path string, moved bool) {
	if whole, seen := p.seen[path]; whole || seen && !moved {
		return
	}
	if len(p.seen) == maxSeen {
		clear(p.seen)
	}
	p.seen[path] = moved
	p.tree.walk(path, func(n pack.Name, s pack.State) bool {
		if s.IsFile() && !p.final && len(p.open) < maxOpen && mayBeWritten(n) {
			if p.open[n.Path] = true; !p.ended {
				return false
			}
		} else if s.IsFile() && !p.final {
			s, _ = n.Stat() // it may have been written until just now
		}
		if s.Ctime <= p.notPast && s.Exists() {
			p.write(n, s, !moved || n.Path == path)
		}
		return moved
	}, nil)
}

func (f *follower) write(n pack.Name, s pack.State, keep bool) {
	if f.notes == nil {
		var err error
		if f.out, err = os.OpenFile(f.file, os.O_RDWR|os.O_CREATE, 0o600); err == nil {
			err = f.resume()
		}
		if err != nil {
			return // a path without a note is judged by the time of its last change
		}
		f.notes = pack.NewWriter(f.out)
	}
	var source io.Reader
	if keep && f.keeps(n.Path, s) {
		if file, err := n.Open(s); err == nil {
			defer file.Close()
			source, f.files, f.bytes = file, f.files+1, f.bytes+s.Size
		}
	}
	note := pack.Record{Op: pack.Left, Time: time.Now().UnixNano(), State: s, Path: n.Path}
	if source == nil {
		f.notes.Gather(&note)
	} else {
		_, _ = f.notes.Append(&note, source, false) // likewise
	}
}

func (f *follower) flush() {
	if f.notes != nil {
		f.notes.Flush()
	}
}

// resume starts the notes, or cuts those of a killed supervisor back to the last whole one.
func (f *follower) resume() error {
	end := int64(pack.Start)
	for r, err := range pack.Records(f.out, end) {
		if err == nil {
			end = r.End()
		}
	}
	return cmp.Or(f.out.Truncate(end), pack.Init(f.out, pack.Header{Limit: f.limit}))
}

func (f *follower) keeps(path string, s pack.State) bool {
	switch {
	case !s.IsFile():
		return s.HasContent()
	case isGitIndex(path):
		return s.Size <= keptIndex
	}
	withinLimits := f.files < keptFiles && f.bytes < keptBytes && s.Size <= keptFileSize
	return withinLimits && s.Mode&0o400 != 0 && folded(path, f.tree.roots) == ""
}

// close returns the size of the notes.
func (f *follower) close() int64 {
	if f.out == nil {
		return 0
	}
	defer f.out.Close()
	return size(f.out)
}
