//go:build linux

// Package landlock builds Landlock rulesets and applies them to one thread, or
// to all threads as one domain.
package landlock

import "golang.org/x/sys/unix"

// ABI is a version of the kernel's Landlock interface; zero means absent.
type ABI int

// The versions that added something deadbolt uses.
const (
	ABIRefer       ABI = 2 // Linux 5.19; ABI 1 forbids every rename between folders
	ABITruncate    ABI = 3 // Linux 6.2
	ABIScopes      ABI = 6 // Linux 6.12
	ABIAllThreads  ABI = 8 // Linux 7.0
	ABIResolveUnix ABI = 9 // Linux 7.1
)

// Access is a set of rights on files.
type Access uint64

// The rights.
const (
	ReadFile    Access = unix.LANDLOCK_ACCESS_FS_READ_FILE
	ReadDir     Access = unix.LANDLOCK_ACCESS_FS_READ_DIR
	WriteFile   Access = unix.LANDLOCK_ACCESS_FS_WRITE_FILE
	Truncate    Access = unix.LANDLOCK_ACCESS_FS_TRUNCATE
	Refer       Access = unix.LANDLOCK_ACCESS_FS_REFER
	MakeSocket  Access = unix.LANDLOCK_ACCESS_FS_MAKE_SOCK
	ResolveUnix Access = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX

	// Write is every right that changes a file or a folder.
	Write = WriteFile | Truncate | Refer | MakeSocket |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK

	// OfFiles is the rights that a rule on something other than a folder may carry.
	OfFiles = ReadFile | WriteFile | Truncate | ResolveUnix
)

// Known returns those of the rights that this version has.
func (abi ABI) Known(access Access) Access {
	if abi < ABITruncate {
		access &^= Truncate
	}
	if abi < ABIResolveUnix {
		access &^= ResolveUnix
	}
	return access
}

// Probe returns the kernel's version. ABI 1 counts as absent, because no
// ordinary program works without renames between folders.
func Probe() ABI {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || ABI(version) < ABIRefer {
		return 0
	}
	return ABI(version)
}
