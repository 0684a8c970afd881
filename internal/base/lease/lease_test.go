//go:build unix

package lease

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func take(t *testing.T, path string, mode Mode) Lease {
	t.Helper()
	l, err := Take(path, os.O_RDWR|os.O_CREATE, mode)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestOnlyTheLastHolderCleans(t *testing.T) {
	path := filepath.Join(t.TempDir(), "used")
	first, second := take(t, path, Shared), take(t, path, Shared)
	if err := first.Change(TrySole); !errors.Is(err, ErrHeld) {
		t.Errorf("alone beside another holder: %v", err)
	}
	first.Release()
	Unheld(path, func() { t.Error("cleaned under a holder") })
	if err := second.Change(TrySole); err != nil || !Held(path) {
		t.Errorf("the last holder: %v, held %t", err, Held(path))
	}
	second.Release()
	cleaned := false
	Unheld(path, func() { cleaned = Held(path) })
	if !cleaned {
		t.Error("not cleaned under a lease once free")
	}
}

func TestLeaseOnARemovedFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "used")
	cleaner := take(t, path, Sole)
	opened, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	cleaner.Release()
	take(t, path, Shared).Release() // another file of the same name
	if _, err := Adopt(opened, Shared); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
