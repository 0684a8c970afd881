//go:build linux

package linux

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/placeholder"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// shelf holds the granted paths that a command has removed. Mounts and Landlock
// rules belong to an inode, so a new file under the old name would be read-only.
// The old one is therefore only renamed until the command ends. If the command
// makes the name again, as in `rm -rf out && mkdir out`, it comes back empty.
type shelf struct {
	mu    sync.Mutex
	items map[string]*shelved // by the path that it had
}

type shelved struct {
	dir, file int // O_PATH
	name      string
	hidden    string
	wanted    bool // it could not be made again, so it is put back as it was
}

// absent lists the granted paths that are only placeholders, and that the command
// means to make itself. They start on the shelf.
func (p *process) absent() (paths []string) {
	if p.spec.Makes == nil || !p.in.plan.Guard || p.in.plan.Engine == plan.LandlockOnly {
		return nil
	}
	for _, root := range p.spec.Policy.Files.Roots() {
		if p.spec.Makes(root) && placeholder.Unused(root) && p.spec.Policy.Files.Removable(root) {
			paths = append(paths, root)
		}
	}
	return paths
}

// reshape answers init's request.
func (p *process) reshape(r protocol.Reshape, l *os.File) {
	var err error
	switch {
	case !p.spec.Policy.Files.Removable(r.Path):
		err = unix.EROFS
	case r.Mode == 0:
		err = p.shelf.put(r.Path)
	default:
		err = p.shelf.takeBack(r.Path, r.Mode)
	}
	errno, known := errors.AsType[unix.Errno](err)
	if err != nil && !known {
		errno = unix.EIO
	}
	_ = protocol.SendWord(int(l.Fd()), errno, -1) // without it the call fails
}

func (s *shelf) put(path string) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	item := &shelved{file: -1, name: filepath.Base(path), hidden: ".deadbolt-removed-" + rand.Text()}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if item.dir, err = unix.Openat2(unix.AT_FDCWD, filepath.Dir(path), &how); err != nil {
		return err
	}
	if item.file, err = unix.Openat2(item.dir, item.name, &how); err == nil {
		if entries, _ := os.ReadDir(item.self()); len(entries) > 0 { // a file has none
			err = unix.ENOTEMPTY
		} else if s.items[path] != nil {
			err = unix.EBUSY // the host has made another since
		} else {
			err = unix.Renameat(item.dir, item.name, item.dir, item.hidden)
		}
	}
	if err != nil {
		item.close()
		return err
	}
	if s.items == nil {
		s.items = map[string]*shelved{}
	}
	s.items[path] = item
	return nil
}

func (s *shelf) takeBack(path string, mode uint32) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	item := s.items[path]
	if item == nil {
		return placeholder.Claim(path, mode)
	}
	if item.wanted = true; item.empty(mode) != nil {
		return unix.EBUSY
	}
	if err := item.restore(); err != nil {
		return err
	}
	item.close()
	delete(s.items, path)
	return nil
}

func (item *shelved) self() string { return "/proc/self/fd/" + strconv.Itoa(item.file) }

func (item *shelved) close() {
	unix.Close(item.dir)
	unix.Close(item.file)
}

func (item *shelved) restore() error {
	return unix.Renameat2(item.dir, item.hidden, item.dir, item.name, unix.RENAME_NOREPLACE)
}

// empty makes the item look new, unless its content can still be reached by
// another name or through a descriptor.
func (item *shelved) empty(mode uint32) error {
	var st unix.Stat_t
	if err := unix.Fstat(item.file, &st); err != nil {
		return err
	}
	isFile := st.Mode&unix.S_IFMT == unix.S_IFREG
	if st.Mode&unix.S_IFMT != mode&unix.S_IFMT || isFile && st.Nlink > 1 {
		return unix.EBUSY
	}
	if !isFile || st.Size == 0 {
		return unix.Chmod(item.self(), mode&0o777|st.Mode&unix.S_ISGID)
	}
	fd, err := unix.Open(item.self(), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	// Only a file that nobody else has open can be leased.
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_WRLCK)
	if unix.Close(fd); err != nil {
		return err
	}
	if err := unix.Chmod(item.self(), mode&0o777); err != nil {
		return err
	}
	return unix.Truncate(item.self(), 0)
}

// clear ends the removals.
func (s *shelf) clear(notice func(string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, item := range s.items {
		var err error
		if item.wanted {
			err = item.restore()
		} else if err = unix.Unlinkat(item.dir, item.hidden, 0); errors.Is(err, unix.EISDIR) {
			err = unix.Unlinkat(item.dir, item.hidden, unix.AT_REMOVEDIR)
		}
		if item.close(); err != nil {
			notice(fmt.Sprintf("%s is left as %s beside it: %v", path, item.hidden, err))
		}
	}
	s.items = nil
}
