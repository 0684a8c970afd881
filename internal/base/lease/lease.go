// Package lease tells whether a file or folder is still in use. A lease is a lock
// that the kernel drops when its holder dies, so whatever a crash leaves behind
// can be recognised and cleared by the next run.
package lease

import (
	"errors"
	"io/fs"
	"os"
)

// Mode is a way to hold a lease.
type Mode uint8

// The modes. Users share a lease, and whoever would remove the thing needs it alone.
const (
	Shared Mode = iota // waits for a sole holder
	Sole               // waits for every holder
	TryShared
	TrySole
)

// ErrHeld is the answer to a Try mode that would have had to wait.
var ErrHeld = errors.New("it is in use")

// Lease is an open file that is locked.
type Lease struct{ *os.File }

// Take opens path with the flags of os.OpenFile, and leases it. A file that it
// makes is private to the user.
func Take(path string, flags int, mode Mode) (Lease, error) {
	for {
		f, err := os.OpenFile(path, flags, 0o600)
		if err != nil {
			return Lease{}, err
		}
		l, err := Adopt(f, mode)
		if removed := errors.Is(err, fs.ErrNotExist); !removed || flags&os.O_CREATE == 0 {
			return l, err
		}
	}
}

// Adopt leases an open file, and closes it if that fails.
func Adopt(f *os.File, mode Mode) (Lease, error) {
	l := Lease{f}
	if err := l.Change(mode); err != nil {
		l.Release()
		return Lease{}, err
	}
	return l, nil
}

// Change takes the lease in another mode. After an error it may be held in none.
//
// The error is fs.ErrNotExist if the file's name no longer leads to it: the
// holder that was waited for has removed it.
func (l Lease) Change(mode Mode) error {
	if err := lock(l.File, mode); err != nil {
		return &fs.PathError{Op: "lock", Path: l.Name(), Err: err}
	}
	held, err := l.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(l.Name())
	if err == nil && !os.SameFile(held, named) {
		return &fs.PathError{Op: "lock", Path: l.Name(), Err: fs.ErrNotExist}
	}
	return err
}

// Release ends the lease. The zero Lease has none to end.
func (l Lease) Release() {
	if l.File != nil {
		// A child between fork and exec shares the lock, so closing is not enough.
		unlock(l.File)
		_ = l.Close() // nothing is buffered
	}
}

// Held reports whether somebody has path alone.
func Held(path string) bool {
	l, err := Take(path, os.O_RDONLY, TryShared)
	l.Release()
	return errors.Is(err, ErrHeld)
}

// Unheld calls clean if nobody holds path, and keeps everybody out meanwhile.
func Unheld(path string, clean func()) {
	if l, err := Take(path, os.O_RDONLY|noWait, TrySole); err == nil {
		defer l.Release()
		clean()
	}
}
