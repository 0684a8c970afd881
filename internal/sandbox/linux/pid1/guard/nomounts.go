//go:build linux

package guard

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
)

// attributeCalls lists the changes that read-only mounts stop where there are any.
func attributeCalls() []call {
	path, link := subject{cwd(0), 0}, subject{cwd(0), unix.AT_SYMLINK_NOFOLLOW}
	return append(oldAttributeCalls(),
		call{unix.SYS_FCHOWN, nil, func(r *request) error { return r.chown(descriptor(), 1) }},
		call{unix.SYS_FCHOWNAT, nil, func(r *request) error { return r.chown(subject{at(0), r.call.Int(4)}, 2) }},
		call{unix.SYS_UTIMENSAT, nil, func(r *request) error { return r.setTimes(r.timesOf(r.call.Int(3)), 2, 1) }},
		call{unix.SYS_SETXATTR, nil, func(r *request) error { return r.setXattr(path) }},
		call{unix.SYS_LSETXATTR, nil, func(r *request) error { return r.setXattr(link) }},
		call{unix.SYS_FSETXATTR, nil, func(r *request) error { return r.setXattr(descriptor()) }},
		call{unix.SYS_REMOVEXATTR, nil, func(r *request) error { return r.removeXattr(path) }},
		call{unix.SYS_LREMOVEXATTR, nil, func(r *request) error { return r.removeXattr(link) }},
		call{unix.SYS_FREMOVEXATTR, nil, func(r *request) error { return r.removeXattr(descriptor()) }},
	)
}

// attributeRefusals lists the remaining ways to change a file that is not open
// for writing. Each is recent or optional, so programs do without.
func attributeRefusals() []seccomp.Rule {
	const why = "changes a file without a check by Landlock"
	var rules []seccomp.Rule
	for _, call := range [...]uintptr{unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT, unix.SYS_FILE_SETATTR} {
		rules = append(rules, seccomp.Rule{Call: call, Action: seccomp.Errno(unix.ENOSYS), Why: why})
	}
	const (
		typeAndNumber = 0xffff // of an ioctl request, without its size and direction
		typeOnly      = 0xff00
		writes        = 1 << 30
		clone         = 0x9409 // FICLONE, which needs its target open for writing
		cloneRange    = 0x940d
	)
	ioctl := func(when ...seccomp.Cond) {
		rules = append(rules, seccomp.Rule{Call: unix.SYS_IOCTL, When: when, Action: seccomp.Errno(unix.EOPNOTSUPP), Why: why})
	}
	for _, request := range [...]uint32{
		0x6602, 0x5820, // FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR
		0x7602, 0x6604, 0x6609, // FS_IOC_SETVERSION, and ext4's own; EXT4_IOC_MIGRATE
		0x6613, 0x6685, // FS_IOC_SET_ENCRYPTION_POLICY, FS_IOC_ENABLE_VERITY
		0x7211, // FAT_IOCTL_SET_ATTRIBUTES
	} {
		ioctl(seccomp.Masked(1, typeAndNumber, request))
	}
	// Btrfs makes, removes and freezes subvolumes this way.
	other := func(request uint32) seccomp.Cond {
		return seccomp.Cond{Arg: 1, Mask: typeAndNumber, Value: request, Negate: true}
	}
	ioctl(seccomp.Masked(1, writes|typeOnly, writes|0x9400), other(clone), other(cloneRange))
	return rules
}

func (r *request) chown(s subject, ownerArg int) error {
	return r.alter(s, func(path string, _ uint32) error {
		return unix.Chown(path, r.call.Int(ownerArg), r.call.Int(ownerArg+1))
	})
}

// timesOf is the subject of utimensat and futimesat, where a null path means the
// descriptor itself.
func (r *request) timesOf(flags int) subject {
	if r.call.Args[1] == 0 {
		return subject{descriptor().operand, flags}
	}
	return subject{at(0), flags}
}

// setTimes reads two times whose fractions count in units of so many nanoseconds.
// With a unit of zero they have no fraction.
func (r *request) setTimes(s subject, timesArg int, unit int64) error {
	const word = 8
	var times []unix.Timespec
	if addr := r.call.Args[timesArg]; addr != 0 {
		raw := make([]byte, 2*word*(1+min(unit, 1)))
		if err := r.call.Read(addr, raw); err != nil {
			return err
		}
		for _, one := range [...][]byte{raw[:len(raw)/2], raw[len(raw)/2:]} {
			fraction := int64(binary.NativeEndian.Uint64(one[len(one)-word:]))
			if unit > 1 && (fraction < 0 || fraction >= 1e9/unit) {
				return unix.EINVAL
			}
			times = append(times, unix.Timespec{Sec: int64(binary.NativeEndian.Uint64(one)), Nsec: fraction * unit})
		}
	}
	return r.alter(s, func(path string, _ uint32) error { return unix.UtimesNanoAt(unix.AT_FDCWD, path, times, 0) })
}

func (r *request) xattrName() (string, error) {
	name, err := r.call.Path(r.call.Args[1])
	if errors.Is(err, unix.ENAMETOOLONG) {
		err = unix.ERANGE
	}
	return name, err
}

func (r *request) setXattr(s subject) error {
	const maxValue = 64 << 10
	name, err := r.xattrName()
	if err != nil {
		return err
	}
	if r.call.Args[3] > maxValue {
		return unix.E2BIG
	}
	value := make([]byte, r.call.Args[3])
	if err := r.call.Read(r.call.Args[2], value); err != nil {
		return err
	}
	return r.alter(s, func(path string, _ uint32) error { return unix.Setxattr(path, name, value, r.call.Int(4)) })
}

func (r *request) removeXattr(s subject) error {
	name, err := r.xattrName()
	if err != nil {
		return err
	}
	return r.alter(s, func(path string, _ uint32) error { return unix.Removexattr(path, name) })
}
