//go:build linux

package guard

import (
	"io/fs"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// inStorage reports whether the host's git may write at e, through a link if it is one.
func (g *Guard) inStorage(e entry) bool {
	return gitrules.InStorage(fold(e.path), func(up int, dir string) bool { return g.mayBeGitFolder(e.dir, up, dir) })
}

func (g *Guard) linkDenial(path string) report.Denial {
	d := g.gitDenial(path, "a link among git's own files, through which git would write outside the sandbox")
	d.Remedy = report.Advise("make a copy instead, or make the link outside the sandbox")
	return d
}

// bringsLinks reports whether moving the folder dir would put links into git's storage.
func (g *Guard) bringsLinks(dir int, from, to entry) bool {
	if !g.inStorage(to) || holdsGitFolders(to.path) && isGitFolder(dir, fold(from.path)) {
		return false
	}
	// A name that git does not use, directly in a git folder, may hold a work tree.
	belowStorage := gitrules.InStorage(fold(to.path)+"/x", func(up int, folder string) bool {
		return up > 0 && g.mayBeGitFolder(to.dir, up-1, folder)
	})
	if !belowStorage {
		return false
	}
	link, err := findLink(dir, from.path, func(string) bool { return true })
	return link != "" || err != nil
}

// findLink returns the path of a link that git did not make, in dir or at any depth
// in the folders there that enter accepts.
func findLink(dir int, where string, enter func(name string) bool) (string, error) {
	fd, err := unix.Openat(dir, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	folder := os.NewFile(uintptr(fd), ownFD(fd))
	defer folder.Close()
	entries, err := folder.ReadDir(0)
	for _, found := range entries {
		e := child(fd, where, found.Name())
		if found.Type() == fs.ModeSymlink {
			if target, _ := readlink(fd, e.name); !gitrules.IsOwnLink(e.name, target) {
				return e.path, nil
			}
		} else if found.IsDir() && enter(fold(e.name)) {
			if link, err := findLinkBelow(e); link != "" || err != nil {
				return link, err
			}
		}
	}
	return "", err
}

func findLinkBelow(e entry) (string, error) {
	dir, err := openEntry(e, folderFlags, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(dir)
	return findLink(dir, e.path, func(string) bool { return true })
}

// inCheckout reports whether a thread holds the lock on a git index, as git does
// while it changes a work tree.
func inCheckout(tid int) bool {
	const firstFree, most = 3, 32
	for fd := firstFree; fd < most; fd++ {
		if file, _ := readlink(unix.AT_FDCWD, "/proc/"+strconv.Itoa(tid)+"/fd/"+strconv.Itoa(fd)); path.Base(file) == "index.lock" {
			return true
		}
	}
	return false
}
