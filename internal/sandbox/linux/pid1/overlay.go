//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

const (
	// staging is where overlays are mounted whole. The sandbox's own /dev conceals it.
	staging = "/dev"

	// With these the kernel lets the folders below change between mounts, follows no
	// redirect, and never marks a new folder as opaque.
	overlayOptions = "userxattr,index=off,metacopy=off,xino=off"
)

// overlays are mounted in the staging folder.
type overlays struct {
	roots    map[string]int // by base
	mounts   []int          // each before any that it lies on
	readOnly []int          // the mounts that have no upper folder
	opened   []int
	err      error
}

// open returns a path that leads to the folder itself, whatever is mounted later.
func (o *overlays) open(path string) string {
	fd, err := locate(unix.AT_FDCWD, path)
	if err != nil {
		o.err = errors.Join(o.err, fmt.Errorf("%s: %w", path, err))
		return ""
	}
	o.opened = append(o.opened, fd)
	return "/proc/self/fd/" + strconv.Itoa(fd) + "/."
}

func mountOverlays(planned []plan.Overlay) (*overlays, error) {
	o := &overlays{roots: map[string]int{}}
	if len(planned) == 0 {
		return o, nil
	}
	defer func() { closeAll(o.opened) }()
	opened := make([]plan.Overlay, len(planned))
	for i, p := range planned {
		opened[i] = plan.Overlay{Base: o.open(p.Base), Upper: o.open(p.Upper), Work: o.open(p.Work), Folders: p.Folders, Absent: p.Absent}
		for _, lower := range p.Lowers {
			opened[i].Lowers = append(opened[i].Lowers, o.open(lower))
		}
	}
	if o.err == nil {
		o.err = os.NewSyscallError("mount tmpfs", unix.Mount("deadbolt", staging, "tmpfs", 0, "mode=0700"))
	}
	for i := 0; i < len(planned) && o.err == nil; i++ {
		o.roots[planned[i].Base], o.err = o.stack(opened[i], staging+"/"+strconv.Itoa(i))
	}
	if o.err != nil {
		closeAll(o.mounts)
		return nil, &plan.OverlayError{Err: o.err}
	}
	return o, nil
}

// stack mounts one overlay, on folders whose names begin with prefix.
func (o *overlays) stack(p plan.Overlay, prefix string) (root int, err error) {
	mask := prefix + "mask"
	err = os.Mkdir(mask, 0o700)
	for _, name := range p.Folders {
		err = errors.Join(err, os.Mkdir(mask+name, 0o700))
	}
	for _, name := range p.Absent {
		err = errors.Join(err, os.NewSyscallError("mknod", unix.Mknod(mask+name, unix.S_IFCHR, 0)))
	}
	lowers := mask + ":" + p.Base
	if err == nil && len(p.Lowers) > 0 {
		// The other slots may lie in the base, and one lower folder must not hold another.
		root, err = o.mount(prefix+"below", "lowerdir="+lowers)
		o.readOnly = append(o.readOnly, root)
		lowers = strings.Join(p.Lowers, ":") + ":" + prefix + "below"
	}
	if err != nil {
		return -1, err
	}
	// Unless it is volatile, unmounting it waits for the whole disk to be written.
	if root, err = o.mount(prefix, "volatile,lowerdir="+lowers+",upperdir="+p.Upper+",workdir="+p.Work); err != nil {
		return -1, err
	}
	var fs unix.Statfs_t
	if err = unix.Fstatfs(root, &fs); err == nil && fs.Flags&unix.ST_RDONLY != 0 {
		err = errors.New("the kernel could not use the overlay's work folder")
	}
	return root, err
}

func (o *overlays) mount(point, folders string) (root int, err error) {
	if err := os.Mkdir(point, 0o700); err != nil {
		return -1, err
	}
	if err := unix.Mount("deadbolt", point, "overlay", unix.MS_NOSUID|unix.MS_NODEV, overlayOptions+","+folders); err != nil {
		return -1, os.NewSyscallError("mount overlay", err)
	}
	if root, err = locate(unix.AT_FDCWD, point); err == nil {
		o.mounts = append([]int{root}, o.mounts...)
	}
	return root, err
}

// clone returns a detached mount of a layer.
func (o *overlays) clone(m plan.Mount) (int, error) {
	tree, err := cloneTree(o.roots[m.Source], "."+m.Path[len(m.Source):], attrWritable)
	if err != nil {
		return -1, &plan.OverlayError{Err: err}
	}
	return tree, nil
}

// refresh has the overlays forget the names that they have looked up, so that they
// show what the host has changed since. Reconfiguring any file system does that.
func (o *overlays) refresh() error {
	for _, root := range o.mounts {
		fd, err := unix.Fspick(root, "", unix.FSPICK_EMPTY_PATH|unix.FSPICK_CLOEXEC)
		if err == nil {
			if slices.Contains(o.readOnly, root) { // or the kernel answers EROFS
				err = unix.FsconfigSetFlag(fd, "ro")
			}
			err = errors.Join(err, unix.FsconfigReconfigure(fd))
			unix.Close(fd)
		}
		if err != nil {
			return fmt.Errorf("refresh the layers: %w", err)
		}
	}
	return nil
}
