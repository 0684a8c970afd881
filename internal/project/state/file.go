package state

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
)

// lock makes dir and waits for the lock file in it.
func lock(dir, name string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	held, err := lease.Take(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE, lease.Sole)
	return held.Release, err
}

// replace swaps in new content by rename. The caller holds the lock, so the
// temporary name can be fixed, and a crash leaves at most one stray file.
func replace(file string, data []byte) error {
	f, err := os.OpenFile(file+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), file)
	}
	if err != nil {
		os.Remove(f.Name())
	}
	return err
}
