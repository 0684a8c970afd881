//go:build linux

package landlock

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Ruleset refuses the rights it handles, except where a rule allows them.
type Ruleset struct {
	fd      int
	handled Access
}

// New makes a ruleset that handles those of the rights that abi has. With
// scoped, and from ABIScopes on, signals and abstract sockets also stay inside
// the domain.
func New(abi ABI, handled Access, scoped bool) (*Ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: uint64(abi.Known(handled))}
	if scoped && abi >= ABIScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("landlock_create_ruleset", errno)
	}
	return &Ruleset{fd: int(fd), handled: abi.Known(handled)}, nil
}

// Allow grants rights on the open file, or on all beneath the open folder.
func (r *Ruleset) Allow(fd int, access Access) error {
	err := r.add(fd, access)
	if errors.Is(err, unix.EINVAL) && access&^OfFiles != 0 {
		// That is the answer for a file, and asking is cheaper than a stat.
		return r.add(fd, access&OfFiles)
	}
	return err
}

func (r *Ruleset) add(fd int, access Access) error {
	attr := unix.LandlockPathBeneathAttr{Allowed_access: uint64(access & r.handled), Parent_fd: int32(fd)}
	if attr.Allowed_access == 0 {
		return nil
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r.fd),
		unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_add_rule", errno)
	}
	return nil
}

// RestrictThread confines the calling thread, which must be locked and have
// no_new_privs set, and all that it starts.
func (r *Ruleset) RestrictThread() error { return r.restrict(0) }

// RestrictProcess puts every thread in one domain. It needs ABIAllThreads.
func (r *Ruleset) RestrictProcess() error { return r.restrict(unix.LANDLOCK_RESTRICT_SELF_TSYNC) }

func (r *Ruleset) restrict(flags uintptr) error {
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(r.fd), flags, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}

// Close releases the ruleset; domains made from it stay in force.
func (r *Ruleset) Close() error { return unix.Close(r.fd) }
