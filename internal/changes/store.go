//go:build linux || darwin

package changes

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// version is the format of a project's history, but for the packs, which have their own.
const version = 1

// The files of entry N are named N and one of these.
const (
	entrySuffix = ".json" // lines of JSON, of which the last whole one counts
	packSuffix  = ".pack"
	leftSuffix  = ".left"
	indexSuffix = ".index" // the snapshot from before the command, until it has been compared
	dataSuffix  = ".data"  // and its content
)

// running is the folder of the entries that have not been closed. Each is locked
// by its supervisor, which also keeps its time of modification fresh.
const running = "running"

// Store is a project's history. It lies in the state folder, which no command can reach.
type Store struct {
	dir    string
	dirs   project.Dirs
	policy *policy.Policy
}

// Open touches no file.
func Open(s project.Dirs, p *policy.Policy) *Store { return &Store{dir: Dir(s), dirs: s, policy: p} }

// Dir returns the folder of a project's history.
func Dir(s project.Dirs) string { return filepath.Join(s.State, "history", s.ID()) }

// entry is an Entry as it is stored.
type entry struct {
	Entry
	End     time.Time `json:"end,omitzero"` // no change is later; zero until it is closed
	Roots   [][]byte  `json:"roots"`        // the folders that it could write, which need not be UTF-8
	Counted bool      `json:"counted,omitempty"`
	Thinned thinning  `json:"thinned,omitempty"`
	Packed  int64     `json:"packed,omitempty"` // the size of its pack, once it is closed

	cut bool // the pack has since lost its end, or is gone

	// Of an undo: the paths that it was limited to, and the unfinished ones that it continues.
	Paths     [][]byte `json:"paths,omitempty"`
	Continues []int    `json:"continues,omitempty"`
}

func convert[To, From string | []byte](list []From) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, To(item))
	}
	return converted
}

func (e *entry) roots() []string { return convert[string](e.Roots) }

// end returns the time of the command's last possible change, in nanoseconds.
func (e *entry) end() int64 {
	if e.End.IsZero() {
		return time.Now().UnixNano()
	}
	return e.End.UnixNano()
}

func (s *Store) file(number int, suffix string) string {
	return filepath.Join(s.dir, strconv.Itoa(number)+suffix)
}

func (s *Store) runningFile(number int) string {
	return filepath.Join(s.dir, running, strconv.Itoa(number)+entrySuffix)
}

// writeTo adds a line. It starts with a line break, in case the last was cut short.
func (e *entry) writeTo(f *os.File) error {
	line, err := json.Marshal(e)
	if err == nil {
		_, err = f.Write(append([]byte("\n"), line...))
	}
	return err
}

// update stores a change to a closed entry.
func (s *Store) update(e *entry) error {
	f, err := os.OpenFile(s.file(e.Number, entrySuffix), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return errors.Join(e.writeTo(f), f.Close())
}

var (
	errUnreadable = errors.New("it is damaged, or in a newer format")
	errEmpty      = errors.New("the entry is being made, or its supervisor died at that moment")
)

func readEntry(file string) (*entry, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	} else if len(data) == 0 {
		return nil, errEmpty
	}
	for _, line := range slices.Backward(bytes.Split(data, []byte("\n"))) {
		var e entry
		if json.Unmarshal(line, &e) == nil && e.Version == version {
			return &e, nil
		}
	}
	return nil, &fs.PathError{Op: "read", Path: file, Err: errUnreadable}
}

func (s *Store) read(number int) (*entry, error) {
	// An entry moves out of the running folder, and never back.
	e, err := readEntry(s.runningFile(number))
	if errors.Is(err, fs.ErrNotExist) {
		return readEntry(s.file(number, entrySuffix))
	} else if err == nil {
		e.Running = e.End.IsZero()
	}
	return e, err
}

// numbers lists the entries in a folder, in order.
func numbers(dir string) ([]int, error) {
	names, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var list []int
	for _, name := range names {
		if digits, ok := strings.CutSuffix(name.Name(), entrySuffix); ok {
			if n, err := strconv.Atoi(digits); err == nil {
				list = append(list, n)
			}
		}
	}
	slices.Sort(list)
	return list, err
}

// entries returns the whole history, oldest first, and how many entries could not be read.
func (s *Store) entries() (list []*entry, skipped int, err error) {
	s.recoverKilled()
	open, openErr := numbers(filepath.Join(s.dir, running))
	closed, closedErr := numbers(s.dir)
	if err := errors.Join(openErr, closedErr); err != nil {
		return nil, 0, fmt.Errorf("read the history: %w", err)
	}
	for _, n := range slices.Compact(slices.Sorted(slices.Values(append(open, closed...)))) {
		switch e, err := s.read(n); {
		case err == nil:
			e.cut = s.isCut(e)
			e.Incomplete = e.Incomplete || e.cut
			list = append(list, e)
		case errors.Is(err, errUnreadable):
			skipped++
		case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errEmpty):
			return nil, 0, fmt.Errorf("read the history: %w", err)
		}
	}
	return list, skipped, nil
}

// isCut finds what a power failure can do to a pack, which would else pass for a shorter whole one.
func (s *Store) isCut(e *entry) bool {
	if e.Packed == 0 {
		return false
	}
	info, err := os.Stat(s.file(e.Number, packSuffix))
	return err != nil || info.Size() < e.Packed
}

// ledger is what a new command has to know without reading every entry.
type ledger struct {
	Last   int   `json:"last"`   // the highest number so far
	Used   int64 `json:"used"`   // bytes
	Pruned int64 `json:"pruned"` // when, in seconds

	NextPrune int `json:"nextPrune"` // while there is room, no earlier number prunes

	// For those who come across the folder from another project.
	Project string        `json:"project"`
	MaxAge  time.Duration `json:"maxAge"`
}

const ledgerFile = "ledger"

// withLedger changes the ledger under its lock. It is rewritten in place, which a full disk allows.
func (s *Store) withLedger(change func(*ledger) error) error {
	f, err := lock(filepath.Join(s.dir, ledgerFile), os.O_CREATE, lease.Sole)
	if err != nil {
		return err
	}
	defer unlock(f)
	var l ledger
	if json.NewDecoder(f).Decode(&l) != nil {
		l = ledger{}
		for _, dir := range [...]string{s.dir, filepath.Join(s.dir, running)} {
			list, _ := numbers(dir) // Begin finds out if a number is taken
			l.Last = slices.Max(append(list, l.Last))
		}
	}
	if err := change(&l); err != nil {
		return err
	}
	line, err := json.Marshal(l)
	if err == nil {
		_, err = f.WriteAt(line, 0) // the decoder does not look at what may follow
	}
	return err
}

func lock(path string, flags int, mode lease.Mode) (*os.File, error) {
	l, err := lease.Take(path, os.O_RDWR|flags, mode)
	return l.File, err
}

func unlock(f *os.File) { lease.Lease{File: f}.Release() }

// openPack returns nil if the entry has no such pack.
func (s *Store) openPack(number int, suffix string) (*os.File, pack.Header, error) {
	f, err := os.Open(s.file(number, suffix))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, pack.Header{}, nil
	} else if err != nil {
		return nil, pack.Header{}, err
	}
	if size(f) <= pack.Start { // it may just be being made
		header, _ := pack.ReadHeader(f)
		return nil, header, f.Close()
	}
	header, err := pack.ReadHeader(f)
	if err != nil {
		f.Close()
		return nil, header, err
	}
	return f, header, nil
}

func size(f *os.File) int64 {
	info, err := f.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

// writableRoots lists the folders in which changes are recorded: all that commands
// may write, but for the private temp and cache folders. None lies in another.
func writableRoots(f policy.Files) []string {
	bases := map[string]bool{}
	for _, rule := range f.AllowWrite {
		bases[rule.Base] = bases[rule.Base] || rule.Role != policy.RolePrivate
	}
	var roots []string
	for _, rule := range f.AllowWrite {
		if bases[rule.Base] && !policy.Below(rule.Base, bases) && !slices.Contains(roots, rule.Base) {
			roots = append(roots, rule.Base)
		}
	}
	return roots
}

// rootOf returns the root that holds path, or "".
func rootOf(path string, roots []string) string {
	for _, root := range roots {
		if policy.Within(path, root) {
			return root
		}
	}
	return ""
}

// generated returns the dependency or build folder that path lies in, or "".
func generated(path string, roots []string) string {
	root := rootOf(path, roots)
	if folder := pack.Generated(path[len(root):]); folder != "" {
		return root + folder
	}
	return ""
}

// folded returns the dependency, build or git folder that path lies in, or "".
func folded(path string, roots []string) string {
	if folder := generated(path, roots); folder != "" {
		return folder
	}
	// The root may itself be a git folder.
	from := len(policy.Parent(rootOf(path, roots))) - 1
	if at := strings.Index(path[from:], "/.git/"); at >= 0 {
		return path[:from+at+len("/.git")]
	}
	return ""
}
