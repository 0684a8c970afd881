//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

// rules fills a Landlock ruleset and keeps the first error.
type rules struct {
	set *landlock.Ruleset
	err error

	uncached []string // see plan.Landlock
	kept     []int    // the files there, which stay open for as long as init lives
}

func (r *rules) allowOpen(fd int, name string, access landlock.Access) {
	// Landlock takes no rule for pipes and the like, and does not restrict them.
	if err := r.set.Allow(fd, access); err != nil && !errors.Is(err, unix.EBADFD) && r.err == nil {
		r.err = fmt.Errorf("grant access to %s: %w", name, err)
	}
}

// allow grants access to name in dir, whose path is whole, if it exists. Leaving a
// path out only takes rights away.
func (r *rules) allow(dir int, name, whole string, access landlock.Access) {
	fd, err := locate(dir, name)
	if err != nil {
		if !unreachable(err) && r.err == nil {
			r.err = fmt.Errorf("grant access to %s: %w", whole, err)
		}
		return
	}
	r.allowOpen(fd, whole, access)
	if slices.ContainsFunc(r.uncached, func(point string) bool { return policy.Within(whole, point) }) {
		r.kept = append(r.kept, fd)
	} else {
		unix.Close(fd)
	}
}

func unreachable(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOTDIR) ||
		errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ESTALE)
}

func (r *rules) allowAll(paths []string, access landlock.Access) {
	for _, p := range paths {
		r.allow(unix.AT_FDCWD, p, p, access)
	}
}

// allowSiblings lets the command read all in dir but the excluded paths, which
// are sorted. A rule on a link is harmless, since it says nothing of the target.
func (r *rules) allowSiblings(dir string, excluded []string) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
	}
	prefix := strings.TrimSuffix(dir, "/") + "/"
	var entries [4096]byte
	for n := 1; err == nil && n > 0; {
		n, err = unix.Getdents(fd, entries[:])
		_, _, names := unix.ParseDirent(entries[:max(n, 0)], -1, nil)
		for _, name := range names {
			whole := prefix + name
			if _, found := slices.BinarySearch(excluded, whole); !found {
				r.allow(fd, name, whole, landlock.ReadFile)
			}
		}
	}
	if err != nil && !unreachable(err) && r.err == nil {
		r.err = fmt.Errorf("list %s: %w", dir, err)
	}
}

// allowShared grants what init and the command share: the native folders, the
// devices, and reopening an inherited descriptor as /dev/stderr does.
func (s *sandbox) allowShared(r *rules) {
	const overwrite = landlock.WriteFile | landlock.Truncate
	r.allowAll(s.plan.Landlock.Native, landlock.Write)
	r.allowAll(s.plan.Landlock.Overwritten, overwrite)
	for i, fd := range s.first.fds {
		if s.first.Exec.Descriptors[i] == protocol.Journal {
			continue
		}
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err != nil {
			r.err = os.NewSyscallError("fcntl", err)
			return
		}
		access := [...]landlock.Access{unix.O_RDONLY: landlock.ReadFile, unix.O_WRONLY: overwrite, unix.O_RDWR: landlock.ReadFile | overwrite, 3: 0}
		r.allowOpen(fd, "an inherited descriptor", access[flags&unix.O_ACCMODE])
	}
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

// restrictInit limits init's own writes to the writable roots. It returns the
// descriptors that have to stay open.
func (s *sandbox) restrictInit(restrict func(*landlock.Ruleset) error) (kept []int, err error) {
	if s.plan.ABI == 0 {
		return nil, nil
	}
	set, err := landlock.New(s.plan.ABI, landlock.Write, false)
	if err != nil {
		return nil, err
	}
	r := &rules{set: set, uncached: s.plan.Landlock.Uncached}
	s.allowShared(r)
	r.allowAll(s.plan.Landlock.Guarded, landlock.Write)
	return r.kept, r.apply(restrict)
}

// siblingRules begins the command's rules with the many that need no mount to be
// in place: a rule is tied to a file, and these files are the same under any.
func (s *sandbox) siblingRules() (*rules, error) {
	handled := landlock.Write | landlock.ReadFile
	if !s.plan.Network.AllUnixSockets.Value {
		handled |= landlock.ResolveUnix
	}
	// Scopes would keep a command from signalling those of the session's other
	// sandboxes. The keeper's namespaces keep it from the host's.
	set, err := landlock.New(s.plan.ABI, handled, !s.plan.Kept)
	if err != nil {
		return nil, err
	}
	r := &rules{set: set, uncached: s.plan.Landlock.Uncached}
	for _, dir := range s.plan.Landlock.Split {
		r.allowSiblings(dir, s.plan.Landlock.Excluded)
	}
	return r, nil
}

// restrictCommand completes the rules and puts the calling thread in their domain.
func (s *sandbox) restrictCommand(r *rules) error {
	if r == nil {
		return nil
	}
	l, network := s.plan.Landlock, s.plan.Network
	s.allowShared(r)
	if s.plan.Guard {
		// bind(2) is not stopped, and a socket is nothing that the host runs.
		r.allowAll(l.Guarded, landlock.MakeSocket)
	} else {
		r.allowAll(l.Guarded, landlock.Write)
	}
	r.allowAll(l.Readable, landlock.ReadFile)
	if s.plan.Lasting {
		r.allowLeader()
	}
	for _, socket := range network.UnixSockets {
		if socket.Glob == "" && path.IsAbs(socket.Base) {
			r.allow(unix.AT_FDCWD, socket.Base, socket.Base, landlock.ResolveUnix)
		}
	}
	return r.apply((*landlock.Ruleset).RestrictThread)
}

// allowLeader lets this program be started, even from a hidden folder.
func (r *rules) allowLeader() {
	if fd, err := unix.Open(spawn.Self, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil { // otherwise starting it reports why
		r.allowOpen(fd, "deadbolt", landlock.ReadFile)
		unix.Close(fd)
	}
}
