package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
)

// MakePrivate makes a temp or cache folder, or the parent of such folders. Their
// names can be guessed, so whatever is already there must be a real folder of
// this user's.
func MakePrivate(dir string) error {
	if err := makePrivate(dir); err != nil {
		return fmt.Errorf("set up the private folder %s: %w", dir, err)
	}
	return nil
}

func makePrivate(dir string) error {
	const private = 0o700
	info, err := fspath.Lstat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, private); err == nil {
			info, err = fspath.Lstat(dir)
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("%w; TMPDIR and XDG_CACHE_HOME choose where such folders go", err)
	case info.IsLink():
		return errors.New("it is a symbolic link, which could lead anywhere; remove it")
	case !info.IsDir():
		return errors.New("it is not a folder; remove it")
	case !info.IsUsers():
		return errors.New("it belongs to another user; have it removed, or choose another place with TMPDIR or XDG_CACHE_HOME")
	case info.Mode.Perm() != private:
		return os.Chmod(dir, private)
	}
	return nil
}
