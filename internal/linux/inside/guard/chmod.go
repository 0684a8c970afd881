//go:build linux

package guard

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/gitcheck"
)

func (r *request) chmod(o operand, mode uint64, flags int) error {
	if flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return unix.EINVAL
	}
	e, file, err := r.existing(o, flags)
	if err != nil {
		return refusing(err)
	}
	return r.setMode(e, file, mode)
}

func (r *request) fchmod() error {
	if r.call.Int(0) < 0 {
		return unix.EBADF
	}
	file, err := r.hold(r.call.Dup(r.call.Int(0)))
	if err != nil {
		file, err = r.hold(r.call.Locate(r.call.Int(0)))
	} else if flags, _ := unix.FcntlInt(uintptr(file), unix.F_GETFL, 0); flags&unix.O_PATH != 0 {
		err = unix.EBADF
	}
	if err != nil {
		return err
	}
	e, kind, err := r.entryOf(file)
	if errors.Is(err, errKernel) && kind != unix.S_IFREG && kind != unix.S_IFDIR {
		// A socket or a pipe.
		return r.act(func() error { return unix.Fchmod(file, uint32(r.call.Args[1])) })
	}
	if err != nil {
		return refusing(err)
	}
	return r.setMode(e, file, r.call.Args[1])
}

func (r *request) setMode(e entry, file int, mode uint64) error {
	var st unix.Stat_t
	if err := unix.Fstat(file, &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT == unix.S_IFLNK {
		return unix.EOPNOTSUPP
	}
	if err := r.mayChangeAttributes(e, &st); err != nil {
		return err
	}
	return r.act(func() error { return unix.Chmod(ownFD(file), uint32(mode)) })
}

// mayChangeAttributes decides on a change that Landlock does not cover, which the
// guard must therefore make itself even in a native folder.
func (r *request) mayChangeAttributes(e entry, st *unix.Stat_t) error {
	if st.Nlink == 0 {
		return nil
	}
	r.uses = unix.S_IFREG
	switch err := r.judge(e, needPresent); {
	case errors.Is(err, errKernel) && r.rules.native(e.path):
		return nil
	case errors.Is(err, errKernel):
		return unix.EROFS
	case err != nil:
		return err
	}
	// Git tries out the mode of a config, but runs a hook because of its mode.
	at := r.placeOf(e)
	if at.part == gitcheck.Hooks && !at.takes(e, st.Mode&unix.S_IFMT) {
		return r.refuse(e, needPresent, r.gitDenial(e.path, at.what()))
	}
	return nil
}
