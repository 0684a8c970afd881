//go:build linux || darwin

package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
)

const labelFlags = os.O_RDWR | os.O_CREATE | unix.O_NOFOLLOW

// holdLabel shares the lease on a label, which it makes if need be.
func holdLabel(path, content string) (lease.Lease, error) {
	label, err := lease.Take(path, labelFlags, lease.Shared)
	if errors.Is(err, errors.ErrUnsupported) {
		// A run may go ahead on a disk without locks, since Clear cannot.
		label.File, err = os.OpenFile(path, labelFlags, 0o600)
	}
	if err != nil {
		return label, fmt.Errorf("%w; TMPDIR and XDG_CACHE_HOME choose where private folders go", err)
	}
	if info, err := label.Stat(); err != nil || info.Size() != int64(len(content)) {
		_, _ = label.WriteAt([]byte(content), 0) // only listings need it, and a full disk must not stop a run
	}
	return label, nil
}

func moveAside(dir string) error {
	label, err := lease.Take(dir+labelSuffix, labelFlags, lease.TrySole)
	if errors.Is(err, lease.ErrHeld) {
		return errInUse
	} else if err != nil {
		return err
	}
	defer label.Release()
	for _, part := range [...]string{dir, dir + layersSuffix} {
		err = os.Rename(part, dir+trashSuffix+strconv.FormatUint(rand.Uint64(), 36))
		if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EXDEV) {
			err = RemoveTree(part) // no room for the new name, or a lower layer of an overlay
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Remove(label.Name())
}
