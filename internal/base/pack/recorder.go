//go:build linux || darwin

package pack

import (
	"cmp"
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxKnown bounds the memory for each of two generations of paths. A file whose
	// path has been forgotten is only saved once more.
	maxKnown = 1 << 15

	// A file that is opened again and again gets one record in this time.
	touchInterval = 50 * time.Millisecond
)

// Name is a name in an open folder.
type Name struct {
	Dir  int
	Base string // "." for the folder itself
	Path string // absolute
	Root string // the writable folder that holds it
}

// Stat returns the zero state for a name that is not there.
func (n Name) Stat() (State, error) {
	var st unix.Stat_t
	switch err := unix.Fstatat(n.Dir, n.Base, &st, unix.AT_SYMLINK_NOFOLLOW); {
	case errors.Is(err, unix.ENOENT):
		return State{}, nil
	case err != nil:
		return State{}, err
	}
	return StateOf(&st), nil
}

// Open reads a file, or the target of a link. It follows no link and never waits.
func (n Name) Open(s State) (io.ReadCloser, error) {
	if !s.IsFile() {
		buf := make([]byte, unix.PathMax)
		size, err := unix.Readlinkat(n.Dir, n.Base, buf)
		return io.NopCloser(strings.NewReader(string(buf[:max(size, 0)]))), err
	}
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Openat(n.Dir, n.Base, flags, 0)
	if errors.Is(err, unix.EACCES) && s.Mode&0o400 == 0 && n.Chmod(s.Perm()|0o400) == nil {
		// Its owner can remove a file without reading it, and can also lift the mode.
		fd, err = unix.Openat(n.Dir, n.Base, flags, 0)
		_ = n.Chmod(s.Perm())
	}
	switch {
	case err != nil:
		return nil, err
	case s.Size <= smallContent:
		return descriptor(fd), nil
	}
	return os.NewFile(uintptr(fd), n.Path), nil
}

// descriptor spares small files the calls with which package os tries to poll them.
type descriptor int

func (d descriptor) Close() error { return unix.Close(int(d)) }

func (d descriptor) Read(p []byte) (int, error) {
	n, err := unix.Read(int(d), p)
	if n == 0 && len(p) > 0 {
		err = io.EOF
	}
	return max(n, 0), err
}

// Recorder writes the changes of one command to its pack. Each method records a
// change and then calls do to make it. What cannot be recorded is made all the
// same, and a nil Recorder records nothing.
//
// It is safe for concurrent use, except that no other call may overlap the move
// of a folder.
type Recorder struct {
	writer func() *Writer
	lost   func(path string, why error)
	seed   maphash.Seed

	// paths keeps the records of a path in the order of its changes.
	paths [64]sync.Mutex

	// folders does so for the removals of folders, of which one may hold another.
	folders sync.Mutex

	mu           sync.Mutex
	known, older map[uint64]knownFile
}

// knownFile is a file that needs no saving: it is new, or has been saved.
type knownFile struct {
	ino      uint64
	recorded int64
}

// NewRecorder touches f only when there is something to record. It calls lost,
// from any goroutine, for each change that it cannot record whole.
func NewRecorder(f *os.File, lost func(path string, why error)) *Recorder {
	writer := sync.OnceValue(func() *Writer { return NewWriter(f) })
	return &Recorder{writer: writer, lost: lost, seed: maphash.MakeSeed(), known: map[uint64]knownFile{}}
}

// Create records that do makes something under a free name.
func (r *Recorder) Create(n Name, do func() error) error { return r.change(Create, n, do) }

// Write records that do makes a file, or makes way for changing its content.
func (r *Recorder) Write(n Name, do func() error) error { return r.change(Modify, n, do) }

// Chmod records that do changes a mode.
func (r *Recorder) Chmod(n Name, do func() error) error { return r.change(Chmod, n, do) }

// Remove records that do removes a file or an empty folder.
func (r *Recorder) Remove(n Name, do func() error) error { return r.change(Remove, n, do) }

func (r *Recorder) change(op Op, n Name, do func() error) error {
	if r == nil {
		return do()
	}
	key := maphash.String(r.seed, n.Path)
	defer r.lock(key, key)()
	before, err := n.Stat()
	if op == Modify && !before.Exists() {
		op = Create
	}
	if fails := (op == Create) == before.Exists(); err != nil || fails {
		return do()
	}
	file, known := r.recall(key, before)
	record := Record{Op: op, Time: time.Now().UnixNano(), State: before, Path: n.Path}
	if known && op == Modify && record.Time-file.recorded < int64(touchInterval) {
		return do()
	}
	if op == Remove {
		record.Status = Pending
	}
	removesFolder := op == Remove && before.IsDir()
	if removesFolder {
		r.folders.Lock()
		defer r.folders.Unlock()
	}
	r.append(&record, n, op != Chmod && !known)
	err = do()
	if removesFolder && err == nil {
		r.recordAgain(record, n)
		r.forget(key)
		return nil
	}
	if err := r.conclude(err, &record); err != nil {
		return err
	}
	switch op {
	case Create:
		after, _ := n.Stat() // without it, the file is only saved needlessly
		r.remember(key, knownFile{after.Ino, record.Time})
	case Modify:
		r.remember(key, knownFile{before.Ino, record.Time})
	case Remove:
		r.forget(key)
	}
	return nil
}

// recordAgain moves the record of a folder's removal to the end, since other calls
// may have emptied the folder only after it was written.
func (r *Recorder) recordAgain(first Record, n Name) {
	again := first
	again.Status, again.Time = Done, time.Now().UnixNano()
	status := Failed
	if r.append(&again, n, false); again.At == 0 {
		status = Done
	}
	r.setStatus(&first, status)
}

// Move records that do renames from to to, which it may replace.
func (r *Recorder) Move(from, to Name, do func() error) error { return r.rename(Move, from, to, do) }

// Exchange records that do swaps two names.
func (r *Recorder) Exchange(a, b Name, do func() error) error { return r.rename(Exchange, a, b, do) }

func (r *Recorder) rename(op Op, from, to Name, do func() error) error {
	if r == nil {
		return do()
	}
	fromKey, toKey := maphash.String(r.seed, from.Path), maphash.String(r.seed, to.Path)
	defer r.lock(fromKey, toKey)()
	moved, fromErr := from.Stat()
	old, toErr := to.Stat()
	// A rename between two names of one file does nothing.
	if cmp.Or(fromErr, toErr) != nil || !moved.Exists() || moved.SameInode(old) {
		return do()
	}
	movedFile, movedKnown := r.recall(fromKey, moved)
	oldFile, oldKnown := r.recall(toKey, old)
	now := time.Now().UnixNano()
	replaced := Record{Op: Replace, Status: Pending, Time: now, State: old, Path: to.Path}
	if op == Move && old.Exists() {
		r.append(&replaced, to, !oldKnown)
	}
	record := Record{Op: op, Status: Pending, Time: now, State: moved, Path: from.Path, To: to.Path}
	r.append(&record, from, false)
	if err := r.conclude(do(), &replaced, &record); err != nil {
		return err
	}
	r.forget(fromKey)
	r.forget(toKey)
	if movedKnown {
		r.remember(toKey, movedFile)
	}
	if oldKnown && op == Exchange {
		r.remember(fromKey, oldFile)
	}
	return nil
}

func (r *Recorder) lock(a, b uint64) (unlock func()) {
	a, b = a%uint64(len(r.paths)), b%uint64(len(r.paths))
	first, second := &r.paths[min(a, b)], &r.paths[max(a, b)]
	first.Lock()
	if a == b {
		return first.Unlock
	}
	second.Lock()
	return func() { second.Unlock(); first.Unlock() }
}

// append leaves record.At zero if it fails.
func (r *Recorder) append(record *Record, n Name, save bool) {
	var source io.Reader
	var unread error
	if save && record.HasContent() {
		var file io.ReadCloser
		if file, unread = n.Open(record.State); unread == nil {
			defer file.Close()
			source = file
		} else {
			record.Content = Unreadable
		}
	}
	lost, err := r.writer().Append(record, source, source != nil && Generated(n.Path[len(n.Root):]) != "")
	if err != nil {
		record.At = 0
	}
	if why := cmp.Or(err, lost, unread); why != nil {
		if inPack, ok := errors.AsType[*fs.PathError](why); ok {
			why = inPack.Err
		}
		r.lost(n.Path, why)
	}
}

// conclude notes the result of a change in its records, and returns it.
func (r *Recorder) conclude(result error, records ...*Record) error {
	status := Done
	if result != nil {
		status = Failed
	}
	for _, record := range records {
		r.setStatus(record, status)
	}
	return result
}

func (r *Recorder) setStatus(record *Record, status Status) {
	if record.At != 0 && record.Status != status {
		_ = SetStatus(r.writer().file, record.At, status) // the reader then looks at the disk
	}
}

func (r *Recorder) recall(key uint64, s State) (knownFile, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	file, ok := r.known[key]
	if !ok {
		file, ok = r.older[key]
	}
	return file, ok && s.Exists() && file.ino == s.Ino
}

func (r *Recorder) remember(key uint64, file knownFile) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.known) == maxKnown {
		r.known, r.older = map[uint64]knownFile{}, r.known
	}
	r.known[key] = file
}

func (r *Recorder) forget(key uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.known, key)
	delete(r.older, key)
}
