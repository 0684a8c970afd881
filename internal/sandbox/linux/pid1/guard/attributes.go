//go:build linux

package guard

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// subject says which file a call changes the attributes of.
type subject struct {
	operand
	flags int // AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH
}

// descriptor is the file that the first argument is open on.
func descriptor() subject { return subject{operand: operand{0, -1}} }

// change is given a path that leads to the judged file and nowhere else.
type change func(path string, kind uint32) error

// alter makes a change that Landlock does not cover. So it never leaves one to the
// kernel, even in a native folder: the path may have become another by then.
func (r *request) alter(s subject, do change) error {
	if s.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return unix.EINVAL
	}
	e, file, err := r.findSubject(s)
	if err != nil && (file < 0 || !errors.Is(err, errKernel)) {
		return refusing(err)
	}
	var st unix.Stat_t
	if err := unix.Fstat(file, &st); err != nil {
		return err
	}
	switch kind := st.Mode & unix.S_IFMT; {
	case s.pathArg < 0 && kind == unix.S_IFREG && r.config.NoMounts && openForWriting(file):
		// It was judged when it was opened, or handed in by the user.
		err = nil
	case err == nil && r.newMode != nil && st.Nlink > 0 && r.holds(e):
		return r.holdChmod(e, *r.newMode)
	case err == nil:
		err = r.mayChangeAttributes(e, &st)
	case e.path == "" && (kind == unix.S_IFIFO || kind == unix.S_IFSOCK):
		err = nil
	}
	if err != nil {
		return refusing(err)
	}
	return r.record((*pack.Recorder).Chmod, e, func() error {
		return r.act(func() error { return do(ownFD(file), st.Mode&unix.S_IFMT) })
	})
}

// findSubject returns a descriptor with errKernel for a file that has no path.
func (r *request) findSubject(s subject) (e entry, file int, err error) {
	if s.pathArg >= 0 {
		if e, file, err = r.existing(s.operand, s.flags); err != nil {
			file = -1
		}
		return e, file, err
	}
	fd := r.call.Int(s.dirArg)
	if fd < 0 {
		return e, -1, unix.EBADF
	}
	if file, err = r.hold(r.call.Dup(fd)); err != nil {
		file, err = r.hold(r.call.Locate(fd))
	} else if flags, _ := unix.FcntlInt(uintptr(file), unix.F_GETFL, 0); flags&unix.O_PATH != 0 {
		err = unix.EBADF
	}
	if err != nil {
		return e, -1, err
	}
	e, _, err = r.entryOf(file)
	return e, file, err
}

func openForWriting(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	return err == nil && (flags&unix.O_ACCMODE == unix.O_WRONLY || flags&unix.O_ACCMODE == unix.O_RDWR)
}

func refusing(err error) error {
	if errors.Is(err, errKernel) {
		return unix.EPERM
	}
	return err
}

func (r *request) mayChangeAttributes(e entry, st *unix.Stat_t) error {
	if st.Nlink == 0 {
		return nil
	}
	r.uses = unix.S_IFREG
	root, _ := r.rules.root(e.path)
	switch err := r.judge(e, needPresent); {
	case r.config.NoMounts && isKernels(root):
		return unix.EPERM // they are the host's
	case errors.Is(err, errKernel) && root != "":
		return nil
	case errors.Is(err, errKernel):
		return unix.EROFS
	case err != nil:
		return err
	}
	// Git tries out the mode of a config, but runs a hook because of its mode.
	at := r.placeOf(e)
	if at.part == gitrules.Hooks && !at.takes(e, st.Mode&unix.S_IFMT) {
		return r.refuse(e, needPresent, r.gitDenial(e.path, at.what()))
	}
	return nil
}

// fchmod lets the kernel make a call that was stopped only to be recorded, if
// there is no need: a file that is open for writing was recorded at its open.
func (r *request) fchmod() error {
	if !r.config.NoMounts && r.call.Args[1]&execBits == 0 {
		file, err := r.hold(r.call.Dup(r.call.Int(0)))
		if err == nil && openForWriting(file) {
			return errKernel
		}
	}
	return r.chmod(descriptor(), 1)
}

func (r *request) chmod(s subject, modeArg int) error {
	r.newMode = new(uint32(r.call.Args[modeArg]))
	return r.alter(s, func(path string, kind uint32) error {
		if kind == unix.S_IFLNK {
			return unix.EOPNOTSUPP
		}
		return unix.Chmod(path, uint32(r.call.Args[modeArg]))
	})
}
