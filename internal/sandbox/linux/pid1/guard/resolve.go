//go:build linux

package guard

import (
	"errors"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const (
	folderFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	maxLinks    = 40 // the kernel's limit on the links in one path
)

// pathname is a path as the caller gave it. It is read once.
type pathname struct {
	dir     int // the caller's descriptor
	path    string
	resolve uint64 // the RESOLVE_ flags of openat2
	file    bool   // the call fails on a folder, and the kernel may say why
}

// entry is a name in a folder that is held open. The name need not exist.
type entry struct {
	dir   int
	name  string // empty where dir is the thing itself: a folder, or a file without a name
	slash bool   // the caller wrote a slash after the name
	path  string // absolute, with no link before the name
	plain bool   // everything in its folder is known to be writable
}

// spelled keeps a final slash, which changes what the kernel accepts.
func (e entry) spelled() string {
	if e.slash {
		return e.name + "/"
	}
	return e.name
}

// kind returns the S_IFMT bits of what has the name.
func (e entry) kind() (uint32, error) {
	var st unix.Stat_t
	err := unix.Fstatat(e.dir, e.name, &st, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH)
	return st.Mode & unix.S_IFMT, err
}

// barred returns EACCES if e's folder may not be searched, which the kernel finds
// out before anything else that is wrong with a call.
func (e entry) barred() error {
	if _, err := e.kind(); errors.Is(err, unix.EACCES) {
		return err
	}
	return nil
}

// child is the entry for a name in the folder dir, whose path is parent.
func child(dir int, parent, name string) entry {
	return entry{dir: dir, name: name, path: strings.TrimSuffix(parent, "/") + "/" + name}
}

// sibling is the entry for another name in e's folder.
func (e entry) sibling(name string) entry { return child(e.dir, policy.Parent(e.path), name) }

func (r *request) read(o operand) (pathname, error) {
	n := pathname{dir: unix.AT_FDCWD}
	if o.dirArg >= 0 {
		n.dir = r.call.Int(o.dirArg)
	}
	var err error
	n.path, err = r.call.Path(r.call.Args[o.pathArg])
	return n, r.blind(err)
}

// blind turns the failure to look into a caller into errKernel.
func (r *request) blind(err error) error {
	if !errors.Is(err, unix.EPERM) {
		return err
	}
	r.notice("a process has made itself non-dumpable, and with this engine it can then write only to the temp and cache folders")
	return errKernel
}

// locate resolves all but the last name of an operand.
func (r *request) locate(o operand) (entry, error) {
	n, err := r.read(o)
	if err != nil {
		return entry{}, err
	}
	e, _, err := r.find(n, false)
	if err == nil && e.name == "" {
		// No call can make or remove ".", ".." or "/", and the kernel says why.
		return e, errKernel
	}
	return e, err
}

// find resolves a path. With follow, it also follows a link in the last name,
// and returns the kind of what is there, which is zero for nothing.
func (r *request) find(n pathname, follow bool) (entry, uint32, error) {
	if n.path == "" {
		return entry{}, 0, unix.ENOENT
	}
	if r.config.Chroots {
		n = r.fromRoot(n)
	}
	w := walk{request: r, name: n, start: unix.AT_FDCWD, resolve: n.resolve}
	e, kind, err := w.to(n.path, follow)
	if errors.Is(err, unix.EACCES) {
		r.reportHidden(n)
	}
	return e, kind, err
}

// fromRoot spells a relative path from the caller's root, if it has changed that.
// Only a walk that starts there keeps ".." and absolute links inside it.
func (r *request) fromRoot(n pathname) pathname {
	if n.path[0] == '/' || n.resolve != 0 {
		return n
	}
	name := func(fd int, err error) (path string) {
		if _, err = r.hold(fd, err); err == nil {
			path, _ = r.pathOf(fd)
		}
		return path
	}
	if root := name(r.call.Root()); len(root) > 1 {
		if start := name(r.call.Locate(n.dir)); start != "" && policy.Within(start, root) {
			n.path = start[len(root):] + "/" + n.path
		}
	}
	return n
}

func (r *request) reportHidden(n pathname) {
	if path, ok := r.guess(n); ok {
		if v := r.rules.exact.Write(path); v.Cause == policy.CauseHidden {
			r.report(report.ForPath(report.KindWrite, path, r.config.Home, v))
		}
	}
}

// walk is the resolution of one path.
type walk struct {
	*request
	name    pathname
	begun   bool
	start   int
	resolve uint64
	links   int
}

func (w *walk) begin() (err error) {
	if w.begun {
		return nil
	}
	w.begun = true
	switch n := w.name; {
	case n.path[0] != '/' || n.resolve&unix.RESOLVE_IN_ROOT != 0:
		w.start, err = w.hold(w.call.Locate(n.dir))
		return w.blind(err)
	case w.config.Chroots:
		root, err := w.hold(w.call.Root())
		if err != nil {
			return errKernel
		}
		if !isAt(root, unix.AT_FDCWD, "/") {
			w.start, w.resolve = root, w.resolve|unix.RESOLVE_IN_ROOT
		}
	}
	return nil
}

func (w *walk) to(text string, follow bool) (entry, uint32, error) {
	for {
		trimmed := strings.TrimRight(text, "/")
		parent, name := path.Split(trimmed)
		slash := len(trimmed) < len(text)
		slashCounts := follow || w.name.file
		if meansFolder := slash && slashCounts; name == "" || name == "." || name == ".." || meansFolder {
			if w.name.file {
				return entry{}, 0, errKernel
			}
			f, err := w.folder(text)
			return entry{dir: f.dir, path: f.path}, unix.S_IFDIR, err
		}
		f, err := w.folder(parent)
		if err != nil {
			return entry{}, 0, err
		}
		e := child(f.dir, f.path, name)
		if e.slash, e.plain = slash, f.plain; !follow {
			return e, 0, nil
		}
		kind, err := e.kind()
		if policy.Within(f.path, "/proc") && (err != nil || kind == unix.S_IFLNK) {
			return w.lastInProc(e.path)
		}
		if errors.Is(err, unix.ENOENT) {
			return e, 0, nil
		}
		if err != nil || kind != unix.S_IFLNK {
			return e, kind, err
		}
		if text, err = w.target(f.dir, name); errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
			text = trimmed // the link was replaced just now
		} else if err != nil {
			return entry{}, 0, err
		} else if text[0] != '/' {
			text = parent + text
		}
	}
}

// target reads a link that is about to be followed.
func (w *walk) target(dir int, name string) (string, error) {
	if w.links++; w.links > maxLinks || w.resolve&unix.RESOLVE_NO_SYMLINKS != 0 {
		return "", unix.ELOOP
	}
	return readlink(dir, name)
}

// folder finds the folder that text names.
func (w *walk) folder(text string) (f folder, err error) {
	usual := !w.begun && w.links == 0 && w.resolve == 0 && !w.config.Chroots
	if usual {
		if f, ok := w.recall(text); ok {
			return f, nil
		}
	}
	if err := w.begin(); err != nil {
		return f, err
	}
	now := time.Now()
	if f.dir, f.path, err = w.lookUp(text); err == nil {
		err = w.meet(f.path)
	}
	if err == nil && usual && w.links == 0 {
		f.plain = w.rules.plain(f.path)
		w.keep(text, f, now)
	}
	return f, err
}

// lookUp opens the folder that text names, and returns its real path.
func (w *walk) lookUp(text string) (dir int, where string, err error) {
	dir = w.start
	if text != "" {
		dir, err = w.openFolder(text, unix.RESOLVE_NO_SYMLINKS)
		if err == nil && text[0] == '/' && w.resolve == 0 && !strings.Contains(text, "..") {
			return dir, path.Clean(text), nil
		}
		if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENAMETOOLONG) {
			return w.throughLinks(text)
		}
		if err != nil {
			return -1, "", err
		}
	}
	where, err = w.pathOf(dir)
	return dir, where, err
}

func (w *walk) openFolder(text string, resolve uint64) (int, error) {
	return w.hold(unix.Openat2(w.start, text, &unix.OpenHow{Flags: folderFlags, Resolve: w.resolve | resolve}))
}

// throughLinks lets the kernel follow ordinary links. It would take /proc/self
// for this process, but from there a path can only fail or end inside /proc.
func (w *walk) throughLinks(text string) (dir int, where string, err error) {
	if dir, err = w.openFolder(text, unix.RESOLVE_NO_MAGICLINKS); err == nil {
		where, err = w.pathOf(dir)
	}
	switch {
	case err == nil && !policy.Within(where, "/proc"):
		return dir, where, nil
	case w.resolve == 0:
		return w.stepwise(text)
	case err == nil || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP):
		err = errKernel // the outcome may be that of this process's /proc/self
	}
	return -1, "", err
}

// stepwise resolves a folder name by name, to take /proc/self as the caller's.
func (w *walk) stepwise(text string) (dir int, where string, err error) {
	dir = w.start
	for text != "" && err == nil {
		var name string
		if name, text, _ = strings.Cut(text, "/"); name == "" {
			name = "/"
		}
		text = strings.TrimLeft(text, "/")
		dir, text, err = w.step(dir, name, text)
	}
	if err == nil {
		where, err = w.pathOf(dir)
	}
	return dir, where, err
}

func (w *walk) step(dir int, name, rest string) (next int, left string, err error) {
	next, err = w.hold(unix.Openat(dir, name, folderFlags|unix.O_NOFOLLOW, 0))
	if err == nil {
		return next, rest, nil
	}
	if where, _ := w.pathOf(dir); policy.Within(where, "/proc") {
		return w.intoProc(where + "/" + name + "/" + rest)
	}
	if !errors.Is(err, unix.ENOTDIR) {
		return -1, "", err
	}
	target, err := w.target(dir, name)
	if errors.Is(err, unix.EINVAL) {
		err = unix.ENOTDIR
	}
	return dir, target + "/" + rest, err
}

// isAt reports whether fd is open on what has that name in dir.
func isAt(fd, dir int, name string) bool {
	var a, b unix.Stat_t
	return unix.Fstat(fd, &a) == nil && unix.Fstatat(dir, name, &b, unix.AT_SYMLINK_NOFOLLOW) == nil &&
		a.Dev == b.Dev && a.Ino == b.Ino
}

func readlink(dir int, name string) (string, error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, buf[:])
	if err != nil {
		return "", err
	}
	if n == 0 {
		return "", unix.ENOENT
	}
	return string(buf[:n]), nil
}

// ownFD is a path to the very thing that fd is open on.
func ownFD(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
