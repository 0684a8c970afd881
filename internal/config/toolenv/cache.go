package toolenv

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// cache changes the private cache folder from outside the sandbox. Commands
// may have left anything there, and other runs do the same work at the same
// time: so no link is followed out, no file is written in place, and each
// change is one rename.
type cache struct{ root *os.Root }

func (c cache) read(name string) ([]byte, error) {
	f, err := c.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return readRegular(f)
}

// file makes name a file that holds content.
func (c cache) file(name string, content []byte) error { return c.fileWithMode(name, content, 0o600) }

func (c cache) fileWithMode(name string, content []byte, mode fs.FileMode) error {
	if old, err := c.read(name); err == nil && bytes.Equal(old, content) {
		return nil
	}
	return c.install(name, func(temp string) error {
		f, err := c.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = f.Write(content)
		return errors.Join(err, f.Close())
	})
}

// link makes name a symbolic link to target.
func (c cache) link(name, target string) error {
	if old, err := c.root.Readlink(name); err == nil && old == target {
		return nil
	}
	return c.install(name, func(temp string) error { return c.root.Symlink(target, temp) })
}

// share shows the user's file or folder in a tool's private home, if they
// have one. A link whose target has gone reads as a missing file.
func (c cache) share(name, target string) error {
	if !exists(target) {
		return nil
	}
	return c.link(name, target)
}

func (c cache) install(name string, create func(temp string) error) error {
	if err := c.mkdirAll(path.Dir(name)); err != nil {
		return err
	}
	temp := name + "." + strconv.FormatUint(rand.Uint64(), 36)
	err := create(temp)
	if err == nil {
		if info, statErr := c.root.Lstat(name); statErr == nil && info.IsDir() {
			// Moving it works even if a command has locked a folder in it.
			if err = c.root.Rename(name, temp+".old"); errors.Is(err, fs.ErrNotExist) {
				err = nil // another run was first
			}
			_ = c.root.RemoveAll(temp + ".old")
		}
	}
	if err == nil {
		err = c.root.Rename(temp, name)
	}
	if err != nil {
		_ = c.root.Remove(temp)
	}
	return err
}

// mkdirAll also clears what stands in a folder's place, or else one command
// could stop all later ones from starting.
func (c cache) mkdirAll(dir string) error {
	if dir == "." {
		return nil
	}
	if err := c.mkdirAll(path.Dir(dir)); err != nil {
		return err
	}
	if info, err := c.root.Lstat(dir); err == nil {
		if info.IsDir() {
			if info.Mode().Perm()&0o700 != 0o700 {
				return c.root.Chmod(dir, 0o700)
			}
			return nil
		}
		_ = c.root.Remove(dir) // another run may have been first; what counts is the result
	}
	if err := c.root.Mkdir(dir, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// list returns at most limit of the names in a folder.
func (c cache) list(dir string, limit int) []string {
	f, err := c.root.OpenFile(dir, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(limit) // what is not a folder has none
	return names
}

// shareWrappers shows the distributions that Gradle's or Maven's wrapper has
// already unpacked. Their folders, name/hash, are made anew because the
// wrapper takes a lock there.
func (c cache) shareWrappers(dir, realDir string) error { return c.shareMatches(dir, realDir, "*/*/*") }

// shareMatches links to each match in realDir that dir lacks.
func (c cache) shareMatches(dir, realDir, pattern string) error {
	entries, _ := fs.Glob(os.DirFS(realDir), pattern) // it is well formed
	for _, entry := range entries {
		name := path.Join(dir, entry)
		if _, err := c.root.Lstat(name); err == nil || strings.HasSuffix(entry, ".lck") || strings.HasSuffix(entry, ".part") {
			continue
		}
		if err := c.link(name, filepath.Join(realDir, entry)); err != nil {
			return err
		}
	}
	return nil
}

// maxConfigSize bounds what is read of a configuration file.
const maxConfigSize = 4 << 20

var errNotRegular = errors.New("not a regular file")

// readConfig reads a file without blocking on a FIFO in its place.
func readConfig(name string) ([]byte, error) {
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return readRegular(f)
}

// readRegular reads and closes f.
func readRegular(f *os.File) ([]byte, error) {
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errNotRegular
	case info.Size() > maxConfigSize:
		return nil, syscall.EFBIG
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(f, content)
	return content, err
}
