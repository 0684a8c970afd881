package toolenv

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strconv"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
)

// These work in a folder that commands can write, and follow no link out of it.

// hasOwnName is false if a command has put a link in the folder's place.
func hasOwnName(root *os.Root) bool {
	fspath.Unrepeatable()
	opened, _ := root.Stat(".") // without both they are not the same
	named, _ := os.Lstat(root.Name())
	return os.SameFile(opened, named)
}

// readIn does not block on a FIFO in the file's place.
func readIn(root *os.Root, name string) ([]byte, error) {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fspath.ErrNotRegular
	case info.Size() > maxConfigSize:
		return nil, syscall.EFBIG
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(f, content)
	return content, err
}

func writeIn(root *os.Root, name string, content []byte, mode fs.FileMode) error {
	return install(root, name, func(temp string) error {
		f, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = f.Write(content)
		return errors.Join(err, f.Close())
	})
}

func install(root *os.Root, name string, create func(temp string) error) error {
	if err := mkdirAll(root, path.Dir(name)); err != nil {
		return err
	}
	temp := name + "." + strconv.FormatUint(rand.Uint64(), 36)
	err := create(temp)
	if err == nil {
		if info, statErr := root.Lstat(name); statErr == nil && info.IsDir() {
			// Moving it works even if a command has locked a folder in it.
			if err = root.Rename(name, temp+".old"); errors.Is(err, fs.ErrNotExist) {
				err = nil // another run was first
			}
			_ = root.RemoveAll(temp + ".old")
		}
	}
	if err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		_ = root.Remove(temp)
	}
	return err
}

// mkdirAll also clears what stands in a folder's place, or else one command
// could stop all later ones from starting.
func mkdirAll(root *os.Root, dir string) error {
	if dir == "." {
		return nil
	}
	if err := mkdirAll(root, path.Dir(dir)); err != nil {
		return err
	}
	if info, err := root.Lstat(dir); err == nil {
		if info.IsDir() {
			if info.Mode().Perm()&0o700 != 0o700 {
				return root.Chmod(dir, 0o700)
			}
			return nil
		}
		_ = root.Remove(dir) // another run may have been first; what counts is the result
	}
	if err := root.Mkdir(dir, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
