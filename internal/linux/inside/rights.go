//go:build linux

package inside

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/linux/landlock"
)

// rules fills a Landlock ruleset and keeps the first error.
type rules struct {
	set *landlock.Ruleset
	err error
}

func (r *rules) allowOpen(fd int, name string, access landlock.Access) {
	// Landlock takes no rule for pipes and the like, and does not restrict them.
	if err := r.set.Allow(fd, access); err != nil && !errors.Is(err, unix.EBADFD) && r.err == nil {
		r.err = fmt.Errorf("grant access to %s: %w", name, err)
	}
}

// allow grants access to what exists. Leaving a path out only takes rights away.
func (r *rules) allow(dir int, name string, access landlock.Access) {
	fd, err := locate(dir, name)
	if err == nil {
		r.allowOpen(fd, name, access)
		unix.Close(fd)
	} else if !unreachable(err) && r.err == nil {
		r.err = fmt.Errorf("grant access to %s: %w", name, err)
	}
}

func unreachable(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOTDIR) ||
		errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ESTALE)
}

func (r *rules) allowAll(paths []string, access landlock.Access) {
	for _, p := range paths {
		r.allow(unix.AT_FDCWD, p, access)
	}
}

// allowSiblings lets the command read all in dir but the excluded paths, which
// are sorted.
func (r *rules) allowSiblings(dir string, excluded []string) {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	var entries []os.DirEntry
	if err == nil {
		defer f.Close()
		entries, err = f.ReadDir(-1)
	}
	if err != nil && !unreachable(err) && r.err == nil {
		r.err = err
	}
	for _, e := range entries {
		if _, found := slices.BinarySearch(excluded, path.Join(dir, e.Name())); !found && e.Type() != fs.ModeSymlink {
			r.allow(int(f.Fd()), e.Name(), landlock.ReadFile)
		}
	}
}

// writeRules grants what init and the command share: the native folders, the
// devices, and reopening an inherited descriptor as /dev/stderr does.
func (s *sandbox) writeRules(handled landlock.Access, scoped bool) (*rules, error) {
	set, err := landlock.New(s.plan.ABI, handled, scoped)
	if err != nil {
		return nil, err
	}
	const overwrite = landlock.WriteFile | landlock.Truncate
	r := &rules{set: set}
	r.allowAll(s.plan.Landlock.Native, landlock.Write)
	r.allowAll(s.plan.Landlock.Overwritten, overwrite)
	for _, fd := range s.files {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err != nil {
			return nil, os.NewSyscallError("fcntl", err)
		}
		access := [...]landlock.Access{unix.O_RDONLY: landlock.ReadFile, unix.O_WRONLY: overwrite, unix.O_RDWR: landlock.ReadFile | overwrite, 3: 0}
		r.allowOpen(fd, "an inherited descriptor", access[flags&unix.O_ACCMODE])
	}
	return r, nil
}

func (r *rules) apply(restrict func(*landlock.Ruleset) error) error {
	defer r.set.Close()
	if r.err != nil {
		return r.err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl(PR_SET_NO_NEW_PRIVS)", err)
	}
	return restrict(r.set)
}

// restrictInit limits init's own writes to the writable roots.
func (s *sandbox) restrictInit(restrict func(*landlock.Ruleset) error) error {
	if s.plan.ABI == 0 {
		return nil
	}
	r, err := s.writeRules(landlock.Write, false)
	if err != nil {
		return err
	}
	r.allowAll(s.plan.Landlock.Guarded, landlock.Write)
	return r.apply(restrict)
}

// restrictCommand puts the calling thread in the command's domain.
func (s *sandbox) restrictCommand() error {
	if s.plan.ABI == 0 {
		return nil
	}
	l, network := s.plan.Landlock, s.plan.Network
	handled := landlock.Write | landlock.ReadFile
	if !network.AllUnixSockets.Value {
		handled |= landlock.ResolveUnix
	}
	r, err := s.writeRules(handled, true)
	if err != nil {
		return err
	}
	if s.plan.Guard {
		// bind(2) is not stopped, and a socket is nothing that the host runs.
		r.allowAll(l.Guarded, landlock.MakeSocket)
	} else {
		r.allowAll(l.Guarded, landlock.Write)
	}
	r.allowAll(l.Readable, landlock.ReadFile)
	for _, dir := range l.Split {
		r.allowSiblings(dir, l.Excluded)
	}
	for _, socket := range network.UnixSockets {
		if socket.Glob == "" && path.IsAbs(socket.Base) {
			r.allow(unix.AT_FDCWD, socket.Base, landlock.ResolveUnix)
		}
	}
	return r.apply((*landlock.Ruleset).RestrictThread)
}
