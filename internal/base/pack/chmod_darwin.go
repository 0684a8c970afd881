package pack

import "golang.org/x/sys/unix"

// Chmod changes the mode of what has the name, and follows no link.
func (n Name) Chmod(mode uint32) error {
	return unix.Fchmodat(n.Dir, n.Base, mode, unix.AT_SYMLINK_NOFOLLOW)
}
