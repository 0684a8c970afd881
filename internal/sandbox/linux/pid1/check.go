//go:build linux

package pid1

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/mountinfo"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// checkTree makes sure that bubblewrap built the planned tree. It mounts by
// path and follows links, so a link planted meanwhile could have moved a mount
// or brought in another folder.
func checkTree(t plan.Tree) error {
	for _, m := range t.Mounts {
		if err := checkMount(m); err != nil {
			return fmt.Errorf("check that %s is %s: %w", m.Path, m.Kind, err)
		}
	}
	table, err := mountinfo.Read()
	if err != nil {
		return err
	}
	points := map[string]bool{}
	for _, m := range table {
		points[m.Point] = true
	}
	for _, dir := range t.Pins {
		if !points[dir] {
			return fmt.Errorf("check that %s is pinned: %w", dir, errChanged)
		}
	}
	var root unix.Statfs_t
	if err := unix.Statfs("/", &root); err != nil || !t.Writable && root.Flags&unix.ST_RDONLY == 0 {
		return errors.Join(errors.New("bwrap left / writable"), err)
	}
	return nil
}

func checkMount(m plan.Mount) error {
	fd, err := locate(unix.AT_FDCWD, m.Path)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	var fs unix.Statfs_t
	if err := errors.Join(unix.Fstat(fd, &st), unix.Fstatfs(fd, &fs)); err != nil {
		return err
	}
	ok := typeOf(&st) == m.Type && (m.Kind == plan.Writable || fs.Flags&unix.ST_RDONLY != 0)
	switch {
	case m.Kind == plan.Hidden && m.Type == plan.File && m.Device:
		ok = ok && st.Mode&unix.S_IFMT == unix.S_IFCHR && fs.Flags&unix.ST_NODEV != 0
	case m.Kind == plan.Hidden || m.Kind == plan.Replaced:
		ok = ok && fs.Type == unix.TMPFS_MAGIC && (m.Kind == plan.Replaced || st.Mode&0o444 == 0)
	case m.Kind == plan.Writable || m.Covered:
		ok = ok && m.Identity == plan.Identity{Device: st.Dev, Inode: st.Ino}
	}
	if !ok {
		return errChanged
	}
	return nil
}
