//go:build linux

package guard

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/drafts"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

func (r *request) mkdir(o operand, mode uint64) error {
	r.uses = unix.S_IFDIR
	e, err := r.locate(o)
	if err != nil {
		return err
	}
	if r.holds(e) && !r.isParentOfGrant(e) {
		return r.holdMkdir(e, mode)
	}
	if err := r.admit(e, unix.S_IFDIR, needAbsent); err != nil {
		return err
	}
	if r.isGranted(e) && e.isMissingOrPlaceholder() {
		return r.remakeGranted(e, unix.S_IFDIR|uint32(mode)&0o777)
	}
	// Most calls come from a mkdir -p, and a look costs far less than the umask.
	if _, err := e.kind(); err == nil {
		return unix.EEXIST
	}
	return r.record((*pack.Recorder).Create, e, func() error {
		return r.create(func() error { return unix.Mkdirat(e.dir, e.spelled(), uint32(mode)) })
	})
}

func (r *request) mknod(o operand, mode uint64, device int) error {
	switch uint16(mode) & unix.S_IFMT {
	case 0, unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK:
	default:
		return errKernel
	}
	e, err := r.locate(o)
	if err == nil {
		err = r.admit(e, unix.S_IFIFO, needAbsent)
	}
	if err != nil {
		return err
	}
	return r.record((*pack.Recorder).Create, e, func() error {
		return r.create(func() error { return unix.Mknodat(e.dir, e.spelled(), uint32(mode), device) })
	})
}

func (r *request) symlink(o operand) error {
	target, err := r.call.Path(r.call.Args[0])
	if err != nil || target == "" {
		return errKernel
	}
	r.linkTarget = target
	e, err := r.locate(o)
	if err != nil {
		return err
	}
	if r.holds(e) && !e.slash {
		return r.pass(drafts.Symlink, e, drafts.Message{Other: target}, -1)
	}
	if err := r.searchBefore(e.path, target); err != nil {
		return err
	}
	if err := r.admit(e, unix.S_IFLNK, needAbsent); err != nil {
		return err
	}
	r.noticeObeyed(e.path)
	return r.record((*pack.Recorder).Create, e, func() error {
		return r.act(func() error { return unix.Symlinkat(target, e.dir, e.spelled()) })
	})
}

func (r *request) unlink(o operand, flags int) error {
	if flags&^unix.AT_REMOVEDIR != 0 {
		return unix.EINVAL
	}
	e, err := r.locate(o)
	if err != nil {
		return err
	}
	if r.holdsRemoval(e) {
		return r.holdUnlink(e, flags)
	}
	r.removes = true
	if _, err := r.dismiss(e); err != nil {
		return err
	}
	if flags != 0 {
		defer r.recent.drop(e.path)
	}
	if r.isGranted(e) {
		return r.removeGranted(e, flags)
	}
	return r.remove(e, flags)
}

func (r *request) remove(e entry, flags int) error {
	return r.record((*pack.Recorder).Remove, e, func() error {
		return r.act(func() error { return unix.Unlinkat(e.dir, e.spelled(), flags) })
	})
}

// existing resolves an operand that must exist, under the flags AT_EMPTY_PATH and
// AT_SYMLINK_NOFOLLOW, and returns its entry and a descriptor for the thing.
func (r *request) existing(o operand, flags int) (e entry, file int, err error) {
	n, err := r.read(o)
	if err != nil {
		return e, -1, err
	}
	if n.path == "" && flags&unix.AT_EMPTY_PATH != 0 {
		if file, err = r.hold(r.call.Locate(n.dir)); err == nil {
			e, _, err = r.entryOf(file)
		}
		return e, file, err
	}
	follow := flags&unix.AT_SYMLINK_NOFOLLOW == 0 || n.path != "" && n.path[len(n.path)-1] == '/'
	if e, _, err = r.find(n, follow); err != nil || e.name == "" {
		return e, e.dir, err
	}
	file, err = r.hold(openEntry(e, unix.O_PATH|unix.O_CLOEXEC, 0))
	return e, file, err
}

// link wants both names writable, since each can change what the other holds.
func (r *request) link(from, to operand, flags int) error {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return unix.EINVAL
	}
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	source, file, err := r.existing(from, flags)
	if err != nil {
		return err
	}
	e, err := r.locate(to)
	if err == nil {
		err = r.judge(e, needAbsent)
	}
	if err == nil {
		err = r.mayShare(source, e)
	}
	if err != nil {
		return err
	}
	kind, err := entry{dir: file}.kind()
	if err != nil {
		return err
	}
	at := r.placeOf(e)
	if kind == unix.S_IFREG && at.hasCheckedContent() && !e.slash {
		return r.record((*pack.Recorder).Create, e, func() error { return r.replace(entry{dir: file}, e, at, unix.RENAME_NOREPLACE) })
	}
	if err := r.admitAt(e, at, kind, needAbsent); err != nil {
		return err
	}
	r.noticeObeyed(e.path)
	// A write through the new name would not be recorded for the old one.
	r.save(source)
	return r.record((*pack.Recorder).Create, e, func() error {
		return r.act(func() error {
			return unix.Linkat(unix.AT_FDCWD, ownFD(file), e.dir, e.spelled(), unix.AT_SYMLINK_FOLLOW)
		})
	})
}

// mayShare decides whether source may get the further name e.
func (r *request) mayShare(source, e entry) error {
	if err := needAbsent.unmet(e); err != nil {
		return err
	}
	if e.slash {
		return cmp.Or(e.barred(), error(unix.ENOENT))
	}
	if _, guarded := r.rules.root(source.path); !guarded {
		// Package managers and git fall back to a copy.
		return cmp.Or(e.barred(), error(unix.EXDEV))
	}
	if err := r.aloneForHead(source); err != nil {
		return err
	}
	if r.placeOf(source).part == gitrules.Head {
		// Through the new name it could become a HEAD at any time.
		if err := r.adopt(source.dir, policy.Parent(source.path)); err != nil {
			return err
		}
	}
	return r.mayAlter(source)
}

// mayAlter decides whether an existing file may be changed without being opened.
func (r *request) mayAlter(e entry) error {
	r.uses = unix.S_IFREG
	if err := r.judge(e, needPresent); err != nil {
		return err
	}
	if at := r.placeOf(e); at.part != gitrules.Ordinary && at.part != gitrules.Head && !at.takes(e, unix.S_IFREG) {
		return r.refuse(e, needPresent, r.gitDenial(e.path, at.what()))
	}
	return nil
}

func (r *request) truncate() error {
	length := int64(r.call.Args[1])
	if length < 0 {
		return unix.EINVAL
	}
	e, file, err := r.existing(cwd(0), 0)
	if err != nil {
		return err
	}
	if kind, _ := (entry{dir: file}).kind(); kind != unix.S_IFREG {
		return errKernel
	}
	if err := r.mayAlter(e); err != nil {
		return err
	}
	if err := r.checkFileSize(file, length); err != nil {
		return err
	}
	return r.record((*pack.Recorder).Write, e, func() error {
		return r.act(func() error { return unix.Truncate(ownFD(file), length) })
	})
}
