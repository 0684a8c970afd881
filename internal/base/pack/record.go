//go:build linux || darwin

package pack

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"
)

// Op is what happened to a path.
type Op uint8

// The operations. A record's State is that before the operation, except for Left.
const (
	Create   Op = 1 + iota
	Modify      // opened for writing, truncated, or given a second name
	Chmod       // the content is not saved
	Remove      //
	Replace     // removed by the Move that follows
	Move        // to the path To
	Exchange    // with the path To
	Left        // no change, but how the command left the path
)

// Status says whether a recorded change was made.
type Status uint8

// The statuses. A removal or a move starts as Pending, since it would mislead a
// reader if it had not happened.
const (
	Done Status = iota
	Pending
	Failed
)

// Content says whether a record holds its file's content.
type Content uint8

// The cases.
const (
	NotNeeded  Content = iota // there is none, the command made it, or an earlier record has it
	Saved                     //
	NoRoom                    // the pack's limit or the disk did not allow it
	Unreadable                //
	Dropped                   // later, to make room
)

// Lost reports whether content that undo would need is missing.
func (c Content) Lost() bool { return c > Saved }

// State is what stat(2) says about a path. The zero value stands for nothing there.
type State struct {
	Mode, Links  uint32
	Dev, Ino     uint64
	Size         int64
	Mtime, Ctime int64 // in nanoseconds
}

// StateOf converts the result of a stat.
func StateOf(st *unix.Stat_t) State {
	//nolint:unconvert,nolintlint // The types differ between systems.
	return State{uint32(st.Mode), uint32(st.Nlink), uint64(st.Dev), st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano()}
}

// Kind returns the S_IFMT bits.
func (s State) Kind() uint32 { return s.Mode & unix.S_IFMT }

// Perm returns the bits that chmod sets.
func (s State) Perm() uint32 { return s.Mode &^ unix.S_IFMT }

// Exists reports whether something is there.
func (s State) Exists() bool { return s.Mode != 0 }

// IsDir reports whether it is a folder.
func (s State) IsDir() bool { return s.Kind() == unix.S_IFDIR }

// IsFile reports whether it is a regular file.
func (s State) IsFile() bool { return s.Kind() == unix.S_IFREG }

// HasContent is true of a regular file, and of a link, whose content is its target.
func (s State) HasContent() bool { return s.IsFile() || s.Kind() == unix.S_IFLNK }

// SameInode reports whether both states are of one file.
func (s State) SameInode(t State) bool { return s.Exists() && s.Dev == t.Dev && s.Ino == t.Ino }

// Record is one change.
type Record struct {
	Op      Op
	Status  Status
	Content Content
	Time    int64 // in nanoseconds
	State
	Path, To string // absolute, with no link before the last name

	// Where the record and its content lie in the pack.
	At, DataAt, DataSize int64
}

// End is where the next record starts.
func (r *Record) End() int64 { return r.DataAt + r.DataSize }

const (
	magic    = "deadbolt pack 1\n"
	limitAt  = 16
	lossAt   = 24
	headSize = 80
	statusAt = 1 // in a head

	// Start is where the first record lies.
	Start = 32
)

var order = binary.LittleEndian

// head fills in b, which has the size of a head and the paths.
func (r *Record) head(b []byte) {
	b[0], b[statusAt], b[2], b[3] = byte(r.Op), byte(r.Status), byte(r.Content), 0
	for i, n := range [...]uint32{uint32(len(r.Path)), uint32(len(r.To)), uint32(r.DataAt - r.At), r.Mode, r.Links} {
		order.PutUint32(b[4+4*i:], n)
	}
	for i, n := range [...]int64{r.Time, int64(r.Dev), int64(r.Ino), r.Size, r.Mtime, r.Ctime, r.DataSize} {
		order.PutUint64(b[24+8*i:], uint64(n))
	}
	copy(b[headSize+copy(b[headSize:], r.Path):], r.To)
}

// parse reads a head, and returns the lengths of the paths that follow it.
func (r *Record) parse(b []byte, at int64) (path, to int) {
	small := func(i int) uint32 { return order.Uint32(b[4+4*i:]) }
	large := func(i int) int64 { return int64(order.Uint64(b[24+8*i:])) }
	*r = Record{
		Op: Op(b[0]), Status: Status(b[statusAt]), Content: Content(b[2]), Time: large(0),
		State: State{small(3), small(4), uint64(large(1)), uint64(large(2)), large(3), large(4), large(5)},
		At:    at, DataAt: at + int64(small(2)), DataSize: large(6),
	}
	return int(small(0)), int(small(1))
}

// Generated returns the outermost dependency or build folder that a relative
// path lies in, or "". What tools can make again yields room to other work.
func Generated(path string) string {
	end := 0
	for name := range strings.SplitSeq(path, "/") {
		end += len(name)
		switch name {
		case ".git":
			return ""
		case "node_modules", "bower_components", ".pnpm-store", ".venv", "venv", "site-packages", "__pycache__", ".tox",
			".mypy_cache", ".pytest_cache", ".ruff_cache", "vendor", "Pods", ".terraform", ".gradle",
			"target", "build", "dist", ".build", "_build", ".next", ".nuxt", ".turbo", ".parcel-cache", ".zig-cache":
			if end < len(path) {
				return path[:end]
			}
		}
		end++
	}
	return ""
}
