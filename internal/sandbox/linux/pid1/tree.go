//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// buildTree makes the command's view of the file system. It changes the copy of
// the host's tree in place: a new root would mean unmounting the old one, for
// which the kernel waits out a grace period. If shm is not empty, that folder
// becomes /dev/shm. The caller closes the scratch folder.
func buildTree(t plan.Tree, shm string) (*scratch, error) {
	defer unix.Umask(unix.Umask(0))

	// What the host mounts later would otherwise appear here, and writable.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("make the mounts private: %w", err)
	}
	early, err := cloneEarly(t.Mounts)
	if err != nil {
		return nil, err
	}
	devices, err := cloneDevices(t)
	if err != nil {
		return nil, err
	}
	sharedMemory := -1
	if shm != "" {
		if sharedMemory, err = cloneTree(unix.AT_FDCWD, shm, attrWritable); err != nil {
			return nil, fmt.Errorf("open the session's shared memory: %w", err)
		}
	}
	for _, dir := range t.Pins {
		if err := bind(unix.AT_FDCWD, dir, dir, plan.Folder, attrWritable); err != nil {
			return nil, fmt.Errorf("pin %s: %w", dir, err)
		}
	}
	overlays, err := mountOverlays(t.Overlays)
	for i, m := range t.Mounts {
		if err == nil && m.Kind == plan.Layered {
			early[i], err = overlays.clone(m)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := restrictRoot(t.Writable); err != nil {
		return nil, fmt.Errorf("make the host's files read-only: mount_setattr: %w", err)
	}
	if err := mountProc(t.ReadOnlyProc); err != nil {
		return nil, err
	}
	scratch, err := mountDev(devices)
	if err == nil && shm != "" {
		err = attach(sharedMemory, "/dev/shm", plan.Folder)
	}
	if err != nil {
		return nil, fmt.Errorf("set up /dev: %w", err)
	}
	scratch.overlays = overlays
	for i, m := range t.Mounts {
		if err := mount(m, early[i], scratch); err != nil {
			return nil, fmt.Errorf("mount %s as %s: %w", m.Path, m.Kind, err)
		}
	}
	return scratch, nil
}

// restrictRoot sets the attributes of all the host's mounts. The kernel refuses
// while one is being written, as it is for the access time of a folder that
// another of init's threads lists. There is no event for the end of that.
func restrictRoot(writable bool) error {
	attr := unix.MountAttr{Attr_set: attrReadOnly}
	if writable {
		attr.Attr_set = attrWritable
	}
	const patience = 10 * time.Second
	for start := time.Now(); ; time.Sleep(100 * time.Microsecond) {
		err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &attr)
		if !errors.Is(err, unix.EBUSY) || time.Since(start) > patience {
			return err
		}
	}
}

// cloneEarly copies the sources that will be read-only or concealed by the time
// their turn comes. The others get -1.
func cloneEarly(mounts []plan.Mount) ([]int, error) {
	trees := make([]int, len(mounts))
	for i, m := range mounts {
		var err error
		switch {
		case m.Kind == plan.Writable:
			trees[i], err = cloneTree(unix.AT_FDCWD, m.Source, attrWritable)
		case m.Covered && m.Kind != plan.Layered:
			trees[i], err = cloneTree(unix.AT_FDCWD, m.Source, attrReadOnly)
		default:
			trees[i] = -1
		}
		if err != nil {
			return nil, fmt.Errorf("open %s: %w", m.Source, err)
		}
	}
	return trees, nil
}

func mount(m plan.Mount, early int, scratch *scratch) error {
	if m.MakePoint {
		if err := makeEntry(unix.AT_FDCWD, m.Path, m.Type, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	if early >= 0 {
		return attach(early, m.Path, m.Type)
	}
	dir, source := unix.AT_FDCWD, m.Source
	if m.Kind != plan.ReadOnly {
		var err error
		if source, err = scratch.cover(m); err != nil {
			return err
		}
		dir = scratch.fd
	}
	// ENOENT also means that the host replaced the file between two calls, as
	// git does with its config.
	err := bind(dir, source, m.Path, m.Type, attrReadOnly)
	for tries := 0; errors.Is(err, unix.ENOENT) && tries < 20; tries++ {
		err = bind(dir, source, m.Path, m.Type, attrReadOnly)
	}
	if m.Kind == plan.Hidden && errors.Is(err, unix.ENOENT) {
		return nil // gone, as if it had not existed when the plan was made
	}
	return err
}

// mountProc shows only the sandbox's own processes.
func mountProc(readOnly bool) error {
	var host unix.Statfs_t
	if err := unix.Statfs("/proc", &host); err != nil {
		return os.NewSyscallError("statfs /proc", err)
	}
	// The kernel insists on the host's way of keeping access times.
	flags := uintptr(unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC | host.Flags&(unix.ST_NOATIME|unix.ST_NODIRATIME))
	if host.Flags&(unix.ST_NOATIME|unix.ST_RELATIME) == 0 {
		flags |= unix.MS_STRICTATIME
	}
	if readOnly {
		flags |= unix.MS_RDONLY
	}
	if err := unix.Mount("proc", "/proc", "proc", flags, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	return nil
}
