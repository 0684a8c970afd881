package toolenv

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
)

// cache is the private cache folder, as it is changed from outside the sandbox.
// Commands may have left anything there, and other runs do the same work at the same
// time: so no link is followed out, no file is written in place, and each change is
// one rename.
type cache string

// look returns what ask says about a name, or "" if nothing has that name.
func (c cache) look(question, name string, ask func(*os.Root) string) string {
	path := string(c) + "/" + name
	if _, err := fspath.Lstat(path); err != nil {
		return ""
	}
	return fspath.Observe("in the cache: "+question, path, func(string) string {
		root, err := os.OpenRoot(string(c))
		if err != nil {
			return ""
		}
		defer root.Close()
		return ask(root)
	})
}

func (c cache) change(do func(*os.Root) error) error {
	fspath.Unrepeatable()
	root, err := os.OpenRoot(string(c))
	if err != nil {
		return err
	}
	defer root.Close()
	return do(root)
}

// file makes name a file that holds content.
func (c cache) file(name string, content []byte) error {
	const isFile = "file:"
	present := c.look("content", name, func(root *os.Root) string {
		old, err := readIn(root, name)
		if err != nil {
			return ""
		}
		return isFile + string(old)
	})
	if present == isFile+string(content) {
		return nil
	}
	return c.change(func(root *os.Root) error { return writeIn(root, name, content, 0o600) })
}

// modified returns the zero time unless something has the name.
func (c cache) modified(name string) (at time.Time) {
	text := c.look("time", name, func(root *os.Root) string {
		info, err := root.Lstat(name)
		if err != nil {
			return ""
		}
		return info.ModTime().Format(time.RFC3339Nano)
	})
	at, _ = time.Parse(time.RFC3339Nano, text)
	return at
}

// target returns "" unless name is a symbolic link.
func (c cache) target(name string) string {
	return c.look("target", name, func(root *os.Root) string {
		target, _ := root.Readlink(name)
		return target
	})
}

// link makes name a symbolic link to target.
func (c cache) link(name, target string) error {
	if c.target(name) == target {
		return nil
	}
	return c.change(func(root *os.Root) error {
		return install(root, name, func(temp string) error { return root.Symlink(target, temp) })
	})
}

// share shows the user's file or folder in a tool's private home, if they
// have one. A link whose target has gone reads as a missing file.
func (c cache) share(name, target string) error {
	if !exists(target) {
		return nil
	}
	return c.link(name, target)
}

// list returns at most limit of the names in a folder.
func (c cache) list(dir string, limit int) []string {
	return fspath.ObserveNames("in the cache: names "+strconv.Itoa(limit), string(c)+"/"+dir, func(string) []string {
		root, err := os.OpenRoot(string(c))
		if err != nil {
			return nil
		}
		defer root.Close()
		f, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return nil
		}
		defer f.Close()
		names, _ := f.Readdirnames(limit) // what is not a folder has none
		return names
	})
}

// matchesIn returns the paths below dir that match a well-formed pattern.
func matchesIn(dir, pattern string) []string {
	return fspath.ObserveNames("matches of "+pattern, dir, func(dir string) []string {
		matches, _ := fs.Glob(os.DirFS(dir), pattern)
		return matches
	})
}

// shareWrappers shows the distributions that Gradle's or Maven's wrapper has
// already unpacked. Their folders, name/hash, are made anew because the
// wrapper takes a lock there.
func (c cache) shareWrappers(dir, realDir string) error { return c.shareMatches(dir, realDir, "*/*/*") }

// shareMatches links to each match in realDir that dir lacks.
func (c cache) shareMatches(dir, realDir, pattern string) error {
	for _, entry := range matchesIn(realDir, pattern) {
		name := path.Join(dir, entry)
		if !c.modified(name).IsZero() || strings.HasSuffix(entry, ".lck") || strings.HasSuffix(entry, ".part") {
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

func readConfig(name string) ([]byte, error) {
	content, err := fspath.Read(name, maxConfigSize+1)
	if len(content) > maxConfigSize {
		return nil, syscall.EFBIG
	}
	return content, err
}
