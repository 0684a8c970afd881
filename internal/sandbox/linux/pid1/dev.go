//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

type device struct {
	path string
	tree int
}

func cloneDevices(t plan.Tree) ([]device, error) {
	var devices []device
	add := func(source, path string) error {
		tree, err := cloneTree(unix.AT_FDCWD, source, attrDevice)
		if err != nil {
			return fmt.Errorf("open %s: %w", source, err)
		}
		devices = append(devices, device{path, tree})
		return nil
	}
	for _, path := range t.Devices {
		if err := add(path, path); err != nil {
			return nil, err
		}
	}
	if t.Console == "" {
		return devices, nil
	}
	err := add(t.Console, "/dev/console")
	return devices, err
}

// scratch is the one tmpfs from which /dev, /dev/shm and every cover are
// mounted. Its own root lies concealed under /dev.
type scratch struct {
	fd   int
	made int

	overlays *overlays
}

func (s *scratch) close() { closeAll(append(s.overlays.mounts, s.fd)) }

// mountDev replaces /dev with one that has only the given devices.
func mountDev(devices []device) (*scratch, error) {
	if err := unix.Mount("deadbolt", "/dev", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0755"); err != nil {
		return nil, os.NewSyscallError("mount tmpfs", err)
	}
	fd, err := locate(unix.AT_FDCWD, "/dev")
	if err != nil {
		return nil, err
	}
	if err := fillScratch(fd, devices); err != nil {
		return nil, err
	}
	if err := bind(fd, "dev", "/dev", plan.Folder, attrReadOnly); err != nil {
		return nil, err
	}
	for _, d := range devices {
		if err := attach(d.tree, d.path, plan.File); err != nil {
			return nil, fmt.Errorf("%s: %w", d.path, err)
		}
	}
	if err := unix.Mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620"); err != nil {
		return nil, os.NewSyscallError("mount devpts", err)
	}
	return &scratch{fd: fd}, bind(fd, "shm", "/dev/shm", plan.Folder, attrWritable)
}

func fillScratch(fd int, devices []device) error {
	err := errors.Join(
		makeEntry(fd, "folder", plan.Folder, 0),
		makeEntry(fd, "file", plan.File, 0),
		makeEntry(fd, "shm", plan.Folder, 0o1777),
		makeEntry(fd, "dev", plan.Folder, 0o755),
		makeEntry(fd, "dev/pts", plan.Folder, 0o755),
		makeEntry(fd, "dev/shm", plan.Folder, 0o755),
		unix.Symlinkat("pts/ptmx", fd, "dev/ptmx"),
		unix.Symlinkat("/proc/self/fd", fd, "dev/fd"),
		unix.Symlinkat("/proc/self/fd/0", fd, "dev/stdin"),
		unix.Symlinkat("/proc/self/fd/1", fd, "dev/stdout"),
		unix.Symlinkat("/proc/self/fd/2", fd, "dev/stderr"),
	)
	for _, d := range devices {
		name := d.path[1:]
		for i := len("dev/"); i < len(name); i++ {
			if name[i] == '/' {
				_ = unix.Mkdirat(fd, name[:i], 0o755) // shared by its devices; if it is missing, the next call fails
			}
		}
		err = errors.Join(err, makeEntry(fd, name, plan.File, 0))
	}
	return err
}

// cover returns the entry that takes the place of a hidden or replaced path.
// A mode of zero refuses its owner too, since the command has no capabilities.
func (s *scratch) cover(m plan.Mount) (string, error) {
	const searchable = 0o300 // init writes it; the command sees it read-only
	switch {
	case m.Kind == plan.Hidden && m.Type == plan.File && m.Device:
		// This is the one device that takes no privilege to make.
		if err := unix.Mknodat(s.fd, "device", unix.S_IFCHR, 0); err == nil || errors.Is(err, unix.EEXIST) {
			return "device", nil
		}
		return "file", nil
	case m.Kind == plan.Hidden && m.Type == plan.File:
		return "file", nil
	case m.Kind == plan.Hidden && len(m.Stubs) == 0 && !m.Searchable:
		return "folder", nil
	}
	s.made++
	name := strconv.Itoa(s.made)
	if m.Kind == plan.Replaced {
		return name, s.write(name, m.Content)
	}
	err := makeEntry(s.fd, name, plan.Folder, searchable)
	for _, stub := range m.Stubs {
		switch path := name + "/" + stub.Path; {
		case err != nil:
			return "", err
		case stub.Type == plan.Link:
			err = unix.Symlinkat(stub.Target, s.fd, path)
		case stub.Search:
			err = makeEntry(s.fd, path, plan.Folder, searchable)
		default:
			err = makeEntry(s.fd, path, stub.Type, 0)
		}
	}
	return name, err
}

func (s *scratch) write(name string, content []byte) error {
	fd, err := unix.Openat(s.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return os.NewSyscallError("openat", err)
	}
	f := os.NewFile(uintptr(fd), name)
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}
