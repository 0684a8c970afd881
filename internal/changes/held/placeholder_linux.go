package held

import (
	"os"

	"golang.org/x/sys/unix"
)

// place makes a placeholder. Its note comes first, so that a crash leaves none unknown.
func (s *Store) place(p placeholder, mode uint32) error {
	if _, err := statAt(p.Path); err == nil {
		return unix.EEXIST
	}
	p.Version, p.PID = version, os.Getpid()
	if err := s.note(p); err != nil {
		return err
	}
	var st unix.Stat_t
	err := inFolder(p.Path, false, func(dir int, name string) (err error) {
		if p.Folder {
			err = unix.Mkdirat(dir, name, mode&0o755|0o700)
		} else {
			var fd int
			if fd, err = unix.Openat(dir, name, unix.O_RDONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode&0o644|0o600); err == nil {
				unix.Close(fd)
			}
		}
		if err != nil {
			return err
		}
		return unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	})
	if p.Inode = st.Ino; err != nil {
		s.adopt(p.Path)
		return err
	}
	return s.note(p)
}
