package fspath

import "golang.org/x/sys/unix"

// stamp tells a file from any other, and from itself after a change.
type stamp struct {
	device, inode uint64
	changed       int64 // in nanoseconds
}

// stampOf returns the zero stamp for what cannot be looked at.
func stampOf(path string) stamp {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return stamp{}
	}
	return stamp{st.Dev, st.Ino, st.Ctim.Nano()}
}

// keepsChangeTimes is false for the kernel's views of itself, and for disks that a
// server or another system can change.
func keepsChangeTimes(path string) bool {
	var disk unix.Statfs_t
	if unix.Statfs(path, &disk) != nil {
		return false
	}
	switch uint32(disk.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return true
	}
	return false
}
