//go:build linux

package guard

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/drafts"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// tmpFile is the bit that O_TMPFILE adds to O_DIRECTORY.
const tmpFile = unix.O_TMPFILE &^ unix.O_DIRECTORY

// openHow is the flags and mode of an open.
type openHow struct {
	flags int
	mode  uint32
}

func (h openHow) has(flags int) bool { return h.flags&flags == flags }

func (h openHow) writes() bool {
	access := h.flags & unix.O_ACCMODE
	return access == unix.O_WRONLY || access == unix.O_RDWR
}

func (h openHow) need() need {
	switch {
	case h.has(unix.O_CREAT | unix.O_EXCL):
		return needAbsent
	case h.has(unix.O_CREAT):
		return needNothing
	}
	return needPresent
}

func (r *request) openPlain(o operand, flags int, mode uint64) error {
	return r.open(o, openHow{flags, uint32(mode) & 0o7777}, 0)
}

func (r *request) openat2() error {
	const known, page = unix.SizeofOpenHow, 4096
	size := r.call.Args[3]
	if size < known || size > page {
		return errKernel
	}
	raw := make([]byte, size)
	if r.call.Read(r.call.Args[2], raw) != nil || slices.ContainsFunc(raw[known:], func(b byte) bool { return b != 0 }) {
		return errKernel
	}
	order := binary.NativeEndian
	how := unix.OpenHow{Flags: order.Uint64(raw), Mode: order.Uint64(raw[8:]), Resolve: order.Uint64(raw[16:])}
	if how.Flags&writeFlags != 0 {
		// The kernel checks the arguments before it looks at the path.
		if _, err := unix.Openat2(-1, "", &how); !errors.Is(err, unix.ENOENT) {
			return errKernel
		}
	}
	return r.open(at(0), openHow{int(how.Flags), uint32(how.Mode)}, how.Resolve)
}

func (r *request) open(o operand, how openHow, resolve uint64) error {
	err := r.tryOpen(o, how, resolve)
	if _, fails := errors.AsType[unix.Errno](err); fails && r.call.TableFull() {
		return unix.EMFILE // the kernel takes a descriptor before it looks at the path
	}
	return err
}

func (r *request) tryOpen(o operand, how openHow, resolve uint64) error {
	if how.flags&writeFlags == 0 || how.has(unix.O_PATH) {
		if r.config.Trace {
			return r.trace(o, !how.has(unix.O_PATH))
		}
		return errKernel
	}
	n, err := r.read(o)
	if err != nil {
		return err
	}
	if n.resolve = resolve; how.need() != needAbsent {
		r.uses = unix.S_IFREG
	} else {
		r.makes = unix.S_IFREG
	}
	if how.has(tmpFile) {
		return r.openNameless(n, how)
	}
	n.file = true
	if n.path == "/dev/null" || how.has(unix.O_DIRECTORY) {
		return errKernel
	}
	follow := how.need() != needAbsent && !how.has(unix.O_NOFOLLOW)
	for range maxLinks {
		// A link can take the name between the look and the open.
		if err = r.openPath(n, how, follow); !errors.Is(err, errOvertaken) {
			return err
		}
	}
	return unix.ELOOP
}

var errOvertaken = errors.New("a link has taken the name")

func (r *request) openPath(n pathname, how openHow, follow bool) error {
	e, kind, err := r.find(n, follow)
	if err != nil {
		return err
	}
	if !follow && how.need() != needAbsent {
		kind, _ = e.kind()
	}
	if cannotOpen := kind == unix.S_IFDIR || kind == unix.S_IFLNK; cannotOpen || follow && r.isOutput(n, e) {
		return errKernel
	}
	if (kind == 0 || kind == unix.S_IFREG) && r.holds(e) {
		return r.holdOpen(e, how)
	}
	if err := r.judge(e, how.need()); err != nil {
		return err
	}
	if err := r.tellOfGit(drafts.LockIndex, e); err != nil {
		return err
	}
	reply, err := r.openAt(e, kind, how)
	switch {
	case errors.Is(err, unix.ELOOP) && follow:
		return errOvertaken
	case errors.Is(err, errWaits):
		return r.openLater(e, how)
	case err != nil:
		return err
	}
	r.noticeObeyed(e.path)
	r.reply = reply
	return nil
}

// isOutput reports whether the caller reopens one of its descriptors on a file
// that the policy does not let it write. It has a Landlock rule of its own if it
// was handed in for writing, so there is nothing to report.
func (r *request) isOutput(n pathname, e entry) bool {
	reopens := strings.HasPrefix(n.path, "/dev/") || strings.HasPrefix(n.path, "/proc/") && strings.Contains(n.path, "/fd/")
	if !reopens {
		return false
	}
	root, _ := r.rules.root(e.path)
	return root == ""
}

// errWaits marks an open that would wait for another process.
var errWaits = errors.New("the open would wait")

func (r *request) openAt(e entry, kind uint32, how openHow) (notify.Reply, error) {
	if err := r.aloneForHead(e); err != nil {
		return notify.Reply{}, err
	}
	at := r.placeOf(e)
	drafted, err := r.isDrafted(e, at)
	if err != nil {
		return notify.Reply{}, err
	}
	// These opens cannot be put off or taken back if the caller has no room for the file.
	irrevocable := drafted || kind == unix.S_IFIFO || how.has(unix.O_TRUNC) && !how.writes()
	if irrevocable && r.call.TableFull() {
		return notify.Reply{}, unix.EMFILE
	}
	if drafted {
		fd, err := r.openDraft(e, at, how)
		return notify.File(fd, how.has(unix.O_CLOEXEC)), err
	}
	if err := r.admitAt(e, at, unix.S_IFREG, how.need()); err != nil {
		return notify.Reply{}, err
	}
	if kind == unix.S_IFIFO && !how.has(unix.O_NONBLOCK) && at.part == gitrules.Ordinary {
		return notify.Reply{}, errWaits
	}
	if kind == 0 && how.has(unix.O_CREAT) && r.isGranted(e) {
		if _, err := e.kind(); err != nil || how.has(unix.O_EXCL) && e.isMissingOrPlaceholder() {
			if err := r.remakeGranted(e, unix.S_IFREG|how.mode&0o777|0o600); err != nil {
				return notify.Reply{}, err
			}
			how.flags &^= unix.O_CREAT | unix.O_EXCL
		}
	}
	if kind == 0 && how.has(unix.O_CREAT) {
		// If the name is still free, the file is new and the open cannot wait.
		fd, err := r.openFile(e, openHow{how.flags | unix.O_EXCL, how.mode})
		if how.need() == needAbsent || !errors.Is(err, unix.EEXIST) {
			return r.newFile(fd, e, how), err
		}
	}
	fd, err := r.openFile(e, how.untruncated())
	return oldFile(fd, how), err
}

// openFile never waits, whatever has taken the name meanwhile.
func (r *request) openFile(e entry, how openHow) (fd int, err error) {
	op := (*pack.Recorder).Write
	if how.need() == needAbsent || !how.writes() && !how.has(unix.O_TRUNC) {
		op = (*pack.Recorder).Create
	}
	err = r.record(op, e, func() (err error) {
		fd, err = r.openNow(e, how)
		// The supervisor takes a lease for an instant, to see whether a file is still open.
		for tries := 0; errors.Is(err, unix.EWOULDBLOCK) && tries < 50; tries++ {
			time.Sleep(time.Millisecond)
			fd, err = r.openNow(e, how)
		}
		return err
	})
	return fd, err
}

func (r *request) openNow(e entry, how openHow) (fd int, err error) {
	flags := how.flags | unix.O_CLOEXEC | unix.O_NOCTTY
	if how.need() != needAbsent {
		flags |= unix.O_NONBLOCK
	}
	open := func() (err error) {
		fd, err = openEntry(e, flags, how.mode)
		return err
	}
	if how.has(unix.O_CREAT) {
		err = r.create(open)
	} else {
		err = r.act(open)
	}
	if how.has(unix.O_NONBLOCK) || flags&unix.O_NONBLOCK == 0 {
		return fd, err
	}
	if errors.Is(err, unix.EWOULDBLOCK) && !r.alone {
		// Another process holds a lease on the file.
		return -1, errWaits
	}
	if err == nil {
		if _, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, how.flags); err != nil {
			_ = unix.Close(fd)
		}
	}
	return fd, err
}

// openNameless serves O_TMPFILE. The file is judged again when it gets a name.
func (r *request) openNameless(n pathname, how openHow) error {
	if n.path == "" || how.flags&unix.O_ACCMODE == unix.O_RDONLY || how.has(unix.O_CREAT) {
		return errKernel
	}
	if how.has(unix.O_NOFOLLOW) {
		if e, _, err := r.find(n, false); err == nil && !e.slash {
			if kind, _ := e.kind(); kind == unix.S_IFLNK {
				return errKernel
			}
		}
	}
	n.path += "/"
	e, _, err := r.find(n, true)
	if err == nil {
		err = r.judge(e, needPresent)
	}
	if err != nil {
		return err
	}
	return r.create(func() error {
		fd, err := unix.Openat(e.dir, ".", how.flags|unix.O_CLOEXEC, how.mode)
		r.reply = notify.File(fd, how.has(unix.O_CLOEXEC))
		return err
	})
}
