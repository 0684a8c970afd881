//go:build linux

package guard

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/drafts"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// The guard never changes a protected name. Where the user can review the change, it
// passes the call to the supervisor instead of refusing it, and gives the caller the
// supervisor's answer. See package held.

// Supervisor is the way to that.
type Supervisor struct {
	Conn      drafts.Conn
	CommandOf func(tid int) uint64

	asking sync.Mutex
}

// ask returns the file that came with the answer, or -1.
func (s *Supervisor) ask(m drafts.Message, file int) (int, error) {
	s.asking.Lock()
	defer s.asking.Unlock()
	if err := s.Conn.Send(m, file); err != nil {
		return -1, err
	}
	answer, fd, err := s.Conn.Receive()
	if err == nil && answer.Errno != 0 {
		err = unix.Errno(answer.Errno)
	}
	return fd, err
}

// pass hands over a call that needs no file in return.
func (r *request) pass(op drafts.Op, e entry, m drafts.Message, file int) error {
	_, err := r.passFor(op, e, m, file)
	return err
}

func (r *request) passFor(op drafts.Op, e entry, m drafts.Message, file int) (fd int, err error) {
	s := r.config.Supervisor
	m.Op, m.Path, m.Command = op, e.path, s.CommandOf(r.call.TID)
	if !r.call.Valid() {
		return -1, unix.ESRCH
	}
	ask := func() error {
		fd, err = s.ask(m, file)
		return err
	}
	// The supervisor may install the change, now or later.
	switch op {
	case drafts.Mkdir:
		err = r.record((*pack.Recorder).Create, e, ask)
	case drafts.Rmdir:
		err = r.record((*pack.Recorder).Chmod, e, ask) // notes the folder, which may stay
	default:
		err = r.record((*pack.Recorder).Write, e, ask)
	}
	return fd, err
}

// holds reports whether a change of e is for the supervisor.
func (r *request) holds(e entry) bool {
	if r.config.Supervisor == nil || e.name == "" {
		return false
	}
	if !e.plain {
		if _, guarded := r.rules.root(e.path); !guarded {
			return false
		}
		if v := r.rules.write(e.path); !v.Allowed() {
			return v.Holdable() && r.rules.exact.Granted(e.path)
		}
	}
	if !r.mayBeHook(e.path) {
		return false
	}
	_, guarded := r.rules.root(e.path)
	at := r.placeOf(e)
	if !guarded || at.part != gitrules.Hooks || at.depth == 0 {
		return false
	}
	if at.takes(e, unix.S_IFREG) {
		return isReadOnly(e.dir) // only the supervisor can write behind the mount
	}
	_, hasTwin := r.twinOf(e, at) // it is drafted then, and held only if it differs
	return !hasTwin
}

func isReadOnly(dir int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(dir, &fs) == nil && fs.Flags&unix.ST_RDONLY != 0
}

// mayBeHook spares most calls a look at the disk.
func (r *request) mayBeHook(path string) bool {
	inHooks := func(rule foldedRule) bool { return rule.Role == policy.RoleGitHooks && policy.Within(path, rule.Base) }
	return strings.Contains(fold(path), "/hooks/") || slices.ContainsFunc(r.rules.repository, inHooks) ||
		r.findObeyed(path, fold(path)).obeyed.Hooks
}

// holdsRemoval leaves out the hooks of a nested repository, which may be deleted, and
// the samples, which would fill the inbox after an rm -rf .git.
func (r *request) holdsRemoval(e entry) bool {
	if held := r.holds(e); !held || !r.rules.write(e.path).Allowed() {
		return held
	}
	at := r.placeOf(e)
	return at.known && !at.takes(e, unix.S_IFREG)
}

func (r *request) withMode(mode uint32) (m drafts.Message, err error) {
	mask, err := r.call.Umask()
	m.Mode = mode &^ uint32(mask)
	return m, err
}

func (r *request) holdOpen(e entry, how openHow) error {
	if r.call.TableFull() {
		return unix.EMFILE
	}
	m, err := r.withMode(how.mode)
	if err != nil {
		return err
	}
	m.Flags = uint32(how.flags)
	fd, err := r.passFor(drafts.Open, e, m, -1)
	if err == nil && fd < 0 {
		return unix.ENFILE
	}
	r.reply = notify.File(fd, how.has(unix.O_CLOEXEC))
	return err
}

func (r *request) holdMkdir(e entry, mode uint64) error {
	if err := needAbsent.unmet(e); err != nil {
		return err
	}
	m, err := r.withMode(uint32(mode))
	if err != nil {
		return err
	}
	return r.pass(drafts.Mkdir, e, m, -1)
}

func (r *request) holdUnlink(e entry, flags int) error {
	if flags == 0 {
		return r.pass(drafts.Unlink, e, drafts.Message{}, -1)
	}
	defer r.recent.forget(false)
	return r.pass(drafts.Rmdir, e, drafts.Message{}, -1)
}

func (r *request) holdChmod(e entry, mode uint32) error {
	return r.pass(drafts.Chmod, e, drafts.Message{Header: drafts.Header{Mode: mode}}, -1)
}

// holdRename serves a rename to a name that r.holds. Only a file or a link can wait, so
// anything else gets the answer that makes mv copy it.
func (r *request) holdRename(from, to entry, flags uint) error {
	m := drafts.Message{Header: drafts.Header{Flags: uint32(flags)}}
	if r.holds(from) {
		m.Other = from.path
		return r.pass(drafts.Rename, to, m, -1)
	}
	if _, err := r.dismiss(from); errors.Is(err, errKernel) {
		return unix.EXDEV
	} else if err != nil {
		return err
	}
	file := -1
	kind, err := from.kind()
	switch {
	case err != nil:
	case kind == unix.S_IFREG:
		file, err = r.hold(openEntry(from, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0))
	case kind == unix.S_IFLNK:
		m.Other, err = readlink(from.dir, from.name)
	default:
		err = unix.EXDEV
	}
	if err == nil {
		err = unix.Faccessat(from.dir, ".", unix.W_OK, 0)
	}
	if err == nil {
		err = r.pass(drafts.Put, to, m, file)
	}
	if err != nil {
		return err
	}
	return r.remove(from, 0)
}

// canTake reports whether a file is moved to a name that needs no check of its content.
func (r *request) canTake(from, to entry) bool {
	kind, _ := from.kind()
	_, guarded := r.rules.root(to.path)
	return kind == unix.S_IFREG && guarded && r.placeOf(to) == place{} && !r.inStorage(to)
}

// holdRenameAway serves a rename from a protected name, as `git mv` and `sed -i.bak`
// make. The new name gets a copy, and the removal of the old one waits.
func (r *request) holdRenameAway(from, to entry, flags uint) error {
	if err := r.judge(to, needNothing); err != nil {
		return err
	}
	var file int
	err := r.record((*pack.Recorder).Remove, to, func() error {
		if flags != 0 {
			return unix.ENOENT // the open fails if the name is taken
		}
		return r.act(func() error { return unix.Unlinkat(to.dir, to.name, 0) })
	})
	if err == nil || errors.Is(err, unix.ENOENT) {
		err = r.record((*pack.Recorder).Create, to, func() (err error) {
			file, err = r.hold(openEntry(to, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600))
			return err
		})
	}
	if err != nil {
		return err
	}
	r.noticeObeyed(to.path)
	return r.pass(drafts.Take, from, drafts.Message{}, file)
}

// holdConfig reports whether the supervisor has taken a config that is not harmless.
// One that only redirects pushes is refused instead: told that it had succeeded, the
// command would go on to push to the old place.
func (g *Guard) holdConfig(e entry, old, next []byte, tid int) bool {
	s := g.config.Supervisor
	if s == nil || !gitrules.ChangesUnlisted(old, next) {
		return false
	}
	fd, err := unix.MemfdCreate("config", unix.MFD_CLOEXEC)
	if err != nil {
		return false
	}
	file := os.NewFile(uintptr(fd), e.path)
	defer file.Close()
	if _, err = file.Write(next); err == nil {
		_, err = s.ask(drafts.Message{Header: drafts.Header{Op: drafts.Config, Command: s.CommandOf(tid)}, Path: e.path}, fd)
	}
	return err == nil
}

// holdHook reports whether the supervisor has taken a drafted hook that is no twin.
func (g *Guard) holdHook(d *draft) bool {
	s := g.config.Supervisor
	if s == nil || d.at.part != gitrules.Hooks {
		return false
	}
	d.unlease()
	d.withdraw()
	_, err := s.ask(drafts.Message{Header: drafts.Header{Op: drafts.Put, Command: d.command}, Path: d.path}, int(d.temp.Fd()))
	return err == nil
}

// tellOfGit lets the supervisor keep git's index true to what waits. op is LockIndex,
// CommitIndex or MoveRef. It fails only if git is about to commit a held change's reverse.
func (r *request) tellOfGit(op drafts.Op, lock entry) error {
	s := r.config.Supervisor
	if s == nil || !strings.HasSuffix(lock.name, ".lock") {
		return nil
	}
	isRef := lock.name == "HEAD.lock" || strings.Contains(lock.path, "/refs/heads/")
	switch {
	case isRef && op == drafts.LockIndex:
		op = drafts.LockRef
	case isRef && op == drafts.MoveRef, lock.name == "index.lock" && op != drafts.MoveRef:
	default:
		return nil
	}
	_, err := s.ask(drafts.Message{Header: drafts.Header{Op: op, Command: s.CommandOf(r.call.TID)}, Path: lock.path}, -1)
	if errors.Is(err, drafts.ErrReverts) {
		return unix.EACCES
	}
	return nil
}
