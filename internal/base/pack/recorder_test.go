//go:build linux || darwin

package pack

import (
	"errors"
	"hash/maphash"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestFolderIsRemovedAfterWhatItHeld(t *testing.T) {
	t.Run("a file goes after the folder's removal has been recorded", func(t *testing.T) {
		b := newRemovals(t)
		must(t, os.WriteFile(b.inner.Path, nil, 0o600))
		must(t, b.Remove(b.folder, func() error {
			return errors.Join(b.Remove(b.inner, func() error { return unix.Unlink(b.inner.Path) }), unix.Rmdir(b.folder.Path))
		}))
		b.checkOrder(t)
	})
	t.Run("the folder's removal overtakes that of a folder in it", func(t *testing.T) {
		b := newRemovals(t)
		must(t, os.Mkdir(b.inner.Path, 0o700))
		outer := make(chan error)
		must(t, b.Remove(b.inner, func() error {
			err := unix.Rmdir(b.inner.Path)
			go func() { outer <- b.Remove(b.folder, func() error { return unix.Rmdir(b.folder.Path) }) }()
			time.Sleep(50 * time.Millisecond)
			return err
		}))
		must(t, <-outer)
		b.checkOrder(t)
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// removals has a folder, and a free name in it.
type removals struct {
	*Recorder
	file          *os.File
	folder, inner Name
}

func newRemovals(t *testing.T) removals {
	root := t.TempDir()
	file, err := os.Create(root + "/pack")
	must(t, err)
	t.Cleanup(func() { file.Close() })
	name := func(path string) Name { return Name{Dir: unix.AT_FDCWD, Base: path, Path: path, Root: root} }
	b := removals{NewRecorder(file, func(path string, why error) { t.Error(path, why) }), file, name(root + "/folder"), name(root + "/folder/inner")}
	// With one lock for both, a removal could not be made inside the other.
	for lockOf := func(n Name) uint64 { return maphash.String(b.seed, n.Path) % uint64(len(b.paths)) }; lockOf(b.folder) == lockOf(b.inner); {
		b.seed = maphash.MakeSeed()
	}
	must(t, errors.Join(Init(file, Header{Limit: 1 << 20}), os.Mkdir(b.folder.Path, 0o700)))
	return b
}

func (b removals) checkOrder(t *testing.T) {
	var removed []string
	for record, err := range Records(b.file, Start) {
		if must(t, err); record.Status != Failed {
			removed = append(removed, record.Path)
		}
	}
	if want := []string{b.inner.Path, b.folder.Path}; !slices.Equal(removed, want) {
		t.Errorf("the pack has %q, want %q", removed, want)
	}
}
