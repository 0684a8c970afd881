//go:build linux || darwin

package unseen

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
)

const (
	largestIndex = 1 << 30
	lockPatience = time.Second
)

// openGitFolder refuses a link on the way, which a command could have aimed at another repository.
func openGitFolder(dir string) (*os.Root, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	opened, err := root.Stat(".")
	if named, _ := os.Lstat(dir); err != nil || fspath.Real(dir) != dir || !os.SameFile(opened, named) { // nil is the same as nothing
		root.Close()
		return nil, &fs.PathError{Op: "open", Path: dir, Err: fs.ErrNotExist}
	}
	return root, nil
}

func readIndex(gitDir string) (*gitindex.Index, error) {
	root, err := openGitFolder(gitDir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	x, _, err := parseIndex(root)
	return x, err
}

func parseIndex(root *os.Root) (*gitindex.Index, fs.FileInfo, error) {
	f, err := root.OpenFile("index", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, nil, err
	} else if !info.Mode().IsRegular() || info.Size() > largestIndex {
		return nil, nil, gitindex.ErrMalformed
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, nil, err
	}
	x, err := gitindex.Parse(data, formatOf(root.Name()))
	return x, info, err
}

func formatOf(gitDir string) gitindex.Format {
	common := gitDir
	if pointer, err := fspath.ReadSmall(gitDir + "/commondir"); err == nil {
		common = gitrules.From(gitDir, string(bytes.TrimSpace(pointer)))
	}
	if repo.Disk("").Value("extensions.objectformat", common+"/config") == "sha256" {
		return gitindex.SHA256
	}
	return gitindex.SHA1
}

// editIndex leaves the mark on just the entries for which skip is true, under git's lock.
func editIndex(gitDir string, skip func(gitindex.Entry) bool) error {
	root, err := openGitFolder(gitDir)
	if err != nil {
		return err
	}
	defer root.Close()
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		x, info, err := parseIndex(root)
		if err != nil {
			return err
		}
		data := x.Skipping(skip)
		if data == nil {
			return nil
		}
		if err = install(root, info, data); !errors.Is(err, fs.ErrExist) || time.Since(start) > lockPatience {
			return err
		}
	}
}

// install replaces the index unless it has changed, in which case the error is fs.ErrExist
// as for a lock. The lock is taken last, so that git hardly ever meets it.
func install(root *os.Root, old fs.FileInfo, data []byte) error {
	const lock = "index.lock"
	f, err := root.OpenFile(lock, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	// Git trusts no entry that is as young as the index, so that must not grow younger.
	err = errors.Join(err, f.Chmod(old.Mode().Perm()), f.Close(), root.Chtimes(lock, time.Time{}, old.ModTime()))
	if now, _ := root.Stat("index"); err == nil && differ(old, now) { // nil if it has gone
		err = fs.ErrExist
	}
	if err == nil {
		err = root.Rename(lock, "index")
	}
	if err != nil {
		_ = root.Remove(lock) // the first error is the one to tell
	}
	return err
}
