//go:build linux

package guard

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// deleted is what the kernel appends to the path of a file that lost its name.
const deleted = " (deleted)"

// intoProc follows the link that a path under /proc starts with, if it is the
// caller's own cwd, root or descriptor. Any other is left to the kernel: this
// process may look into processes that the caller may not, itself above all.
func (w *walk) intoProc(text string) (fd int, rest string, err error) {
	next := func() (name string) {
		name, text, _ = strings.Cut(strings.TrimLeft(text, "/"), "/")
		return name
	}
	pid, err := w.call.PID()
	if err != nil || w.resolve != 0 {
		return -1, "", errKernel
	}
	own := func(name string) bool { return name == strconv.Itoa(pid) || name == strconv.Itoa(w.call.TID) }
	next()
	if who := next(); who != "self" && who != "thread-self" && !own(who) {
		return -1, "", errKernel
	}
	name := next()
	if name == "task" && own(next()) {
		name = next()
	}
	switch {
	case name == "", name == "fd" && strings.Trim(text, "/") == "":
		// The link is the last name, which is looked at next.
		fd, err = w.hold(unix.Open("/proc/"+strconv.Itoa(w.call.TID)+"/"+name, folderFlags, 0))
	case name == "cwd":
		fd, err = w.hold(w.call.Locate(unix.AT_FDCWD))
	case name == "root":
		fd, err = w.hold(w.call.Root())
	case name == "fd":
		number, parseErr := strconv.ParseUint(next(), 10, 31)
		if parseErr != nil {
			return -1, "", errKernel
		}
		fd, err = w.hold(w.call.Locate(int(number)))
	default:
		return -1, "", errKernel
	}
	if errors.Is(err, unix.EBADF) {
		err = unix.ENOENT
	}
	if w.links++; w.links > maxLinks {
		err = unix.ELOOP
	}
	return fd, strings.TrimLeft(text, "/"), w.blind(err)
}

// lastInProc is intoProc for a link that ends the path.
func (w *walk) lastInProc(text string) (entry, uint32, error) {
	fd, _, err := w.intoProc(text)
	if err != nil {
		return entry{}, 0, err
	}
	return w.entryOf(fd)
}

// entryOf finds the name of an open file, so that it is judged like any other.
func (r *request) entryOf(fd int) (entry, uint32, error) {
	self := entry{dir: fd}
	kind, err := self.kind()
	if err != nil {
		return self, 0, err
	}
	self.path, err = r.pathOf(fd)
	if err != nil || kind == unix.S_IFDIR {
		return self, kind, err
	}
	w := walk{request: r, begun: true, start: unix.AT_FDCWD}
	e, _, err := w.to(self.path, false)
	if errors.Is(err, errAlone) || err == nil && isAt(fd, e.dir, e.name) {
		return e, kind, err
	}
	if path, ok := strings.CutSuffix(self.path, deleted); ok {
		self.path = path
		return self, kind, nil
	}
	// It is being moved, or the way to it is barred by a mode or a mount.
	if err := r.exclusive(); err != nil {
		return self, kind, err
	}
	for name := range strings.SplitSeq(fold(self.path), "/") {
		if gitrules.PartOf(name) != gitrules.Ordinary {
			// Without its folder there is no telling whether git runs it.
			return self, kind, errKernel
		}
	}
	return self, kind, nil
}

// pathOf returns the real path of an open file or folder.
func (g *Guard) pathOf(fd int) (string, error) {
	path, err := readlink(g.ownFDs, strconv.Itoa(fd))
	switch {
	case errors.Is(err, unix.ENAMETOOLONG):
		return g.longPathOf(fd)
	case err != nil || path[0] != '/':
		return "", errKernel
	}
	return path, nil
}

// longPathOf names a folder that lies deeper than the kernel will spell out.
func (g *Guard) longPathOf(fd int) (string, error) {
	up, err := unix.Openat(fd, "..", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", unix.ENAMETOOLONG
	}
	parent := os.NewFile(uintptr(up), "..")
	defer parent.Close()
	names, err := parent.Readdirnames(0)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		if isAt(fd, up, name) {
			path, err := g.pathOf(up)
			return path + "/" + name, err
		}
	}
	return "", unix.ENOENT
}
