//go:build linux

package guard

import (
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// mayBeGitFolder asks about the folder that lies up levels above dir. It goes by
// the descriptor, since the path may have been renamed. Taking away the right to
// search a folder must not hide what it is.
func (g *Guard) mayBeGitFolder(dir, up int, folded string) bool {
	return g.isCommonDir(folded) || gitrules.IsFolder(folded, func(name string) bool {
		head := entry{dir: dir, name: strings.Repeat("../", up) + name}
		kind, err := head.kind()
		if err != nil {
			return !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR)
		}
		return kind != unix.S_IFDIR && kind != unix.S_IFSOCK && (hasStore(head) || !isStray(head))
	})
}

// isGitFolder reports whether dir is known to be one, and so needs no inspection.
func isGitFolder(dir int, folded string) bool {
	return gitrules.IsFolder(folded, func(name string) bool { return hasHead(entry{dir: dir, name: name}) })
}

// hasHead reports whether e is a HEAD that only an inspected folder can have. A
// socket is not, since it is bound without the guard, nor a link that git would reject.
func hasHead(e entry) bool {
	kind, err := e.kind()
	if err != nil || kind != unix.S_IFREG {
		target, _ := readlink(e.dir, e.name)
		return gitrules.IsOwnLink("HEAD", target)
	}
	file, err := load(e)
	return err == nil && gitrules.MayBeHead(file.data)
}

func hasStore(head entry) bool {
	return gitrules.HasStore(func(name string) bool {
		_, err := entry{dir: head.dir, name: strings.TrimSuffix(head.name, path.Base(head.name)) + name}.kind()
		return !errors.Is(err, unix.ENOENT)
	})
}

// isStray reports whether e is a file that git would not take for a HEAD, and that
// cannot become one behind the guard's back: it has one name, and the kernel grants
// a read lease, so nobody has it open for writing.
func isStray(e entry) bool {
	if kind, _ := e.kind(); kind != unix.S_IFREG {
		return false
	}
	fd, err := openEntry(e, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	file := os.NewFile(uintptr(fd), e.path)
	defer file.Close()
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return false
	}
	content, err := read(file)
	return err == nil && content.stat.Nlink == 1 && !gitrules.MayBeHead(content.data)
}

// objection is why a folder may not become a git folder.
type objection struct{ denial report.Denial }

func (o *objection) Error() string { return o.denial.Rule }

// adopt lets a folder become a git folder, if it passes the inspection.
func (r *request) adopt(dir int, where string) error {
	if err := r.exclusive(); err != nil {
		return err
	}
	err := r.inspect(dir, where)
	if o, ok := errors.AsType[*objection](err); ok {
		r.report(o.denial)
		return unix.EACCES
	}
	return err
}

// mustBeStray reports whether a file named HEAD may be written only if it turns
// out to be no HEAD, because its folder is not fit to be a git folder.
func (r *request) mustBeStray(e entry) (bool, error) {
	if kind, _ := e.kind(); kind != 0 && kind != unix.S_IFREG || hasStore(e) {
		return false, nil
	}
	if err := r.exclusive(); err != nil {
		return false, err
	}
	_, unfit := errors.AsType[*objection](r.inspect(e.dir, policy.Parent(e.path)))
	return unfit, nil
}

func (g *Guard) vetHead(e entry, content []byte) (d report.Denial, refused bool) {
	if !gitrules.MayBeHead(content) {
		return d, false
	}
	err := g.inspect(e.dir, policy.Parent(e.path))
	if o, ok := errors.AsType[*objection](err); ok {
		return o.denial, true
	}
	return g.gitDenial(e.path, "its folder could not be inspected"), err != nil
}

// inspect looks at a folder that is about to become a git folder. Its config and
// pointer are replaced by copies, which no descriptor or other name can change.
func (g *Guard) inspect(dir int, where string) error {
	for _, name := range gitrules.Names() {
		e, at := child(dir, where, name), place{part: gitrules.PartOf(name)}
		kind, err := e.kind()
		switch {
		case errors.Is(err, unix.ENOENT), g.rules.exact.Lifted(e.path):
			continue
		case err != nil:
		case kind == unix.S_IFDIR:
			err = g.inspectFolder(e, at)
		case kind != unix.S_IFREG:
			err = &objection{g.gitDenial(e.path, at.what())}
		case at.hasCheckedContent():
			err = g.inspectFile(e, at)
		}
		if err != nil {
			return err
		}
	}
	link, err := findLink(dir, where, gitrules.IsStorage)
	if link != "" {
		return &objection{g.linkDenial(link)}
	}
	return err
}

func (g *Guard) inspectFolder(e entry, at place) error {
	if at.part != gitrules.Hooks && at.part != gitrules.Remotes {
		return nil
	}
	fd, err := unix.Openat(e.dir, e.name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	folder := os.NewFile(uintptr(fd), e.path)
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	at.depth = 1
	for _, name := range names {
		if held := child(fd, e.path, name); !at.takes(held, unix.S_IFREG) && !g.rules.exact.Lifted(held.path) {
			return &objection{g.gitDenial(held.path, at.what()+", in a folder that would become a git folder")}
		}
	}
	return err
}

func (g *Guard) inspectFile(e entry, at place) error {
	file, err := load(e)
	if err != nil {
		return err
	}
	if d, refused := g.vet(e, at, nil, file); refused {
		return &objection{d}
	}
	return file.install(e, 0)
}
