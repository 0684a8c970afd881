//go:build linux

package hostnet

import (
	"maps"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// fewListeners is how many are remembered before closed ones are looked for.
const fewListeners = 4096

// sockets keeps init's copy of each new socket until it connects or listens.
// Containers forbid pidfd_getfd, so there is no fetching one from the caller.
type sockets struct {
	mu        sync.Mutex
	fresh     map[uint64]freshSocket // by inode
	listening map[uint64]bool
	survivors int // how many listeners were open when the closed ones were last dropped
	sweeping  bool
}

type freshSocket struct {
	fd, family int
	made       time.Time
	seenAt     string // a descriptor of the command's, under /proc, that was this socket
}

func inodeOf(path string) (uint64, error) {
	var st unix.Stat_t
	if err := unix.Stat(path, &st); err != nil {
		return 0, unix.EBADF
	} else if st.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return 0, unix.ENOTSOCK
	}
	return st.Ino, nil
}

func (s *sockets) create(c *notify.Call) notify.Reply {
	fd, err := unix.Socket(c.Int(0), c.Int(1)|unix.SOCK_CLOEXEC, c.Int(2))
	if err != nil {
		return notify.Fail(err)
	}
	var st unix.Stat_t
	theirs := -1
	if err = unix.Fstat(fd, &st); err == nil {
		theirs, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		unix.Close(fd)
		return notify.Fail(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fresh == nil {
		s.fresh, s.listening = map[uint64]freshSocket{}, map[uint64]bool{}
	}
	s.fresh[st.Ino] = freshSocket{fd: fd, family: c.Int(0), made: time.Now()}
	if !s.sweeping {
		s.sweeping = true
		go s.sweep()
	}
	return notify.File(theirs, c.Int(1)&unix.SOCK_CLOEXEC != 0)
}

// socket is a fresh socket that a call has taken out of the table.
type socket struct {
	freshSocket
	inode uint64
}

// take finds the socket that a call names. It gives EISCONN for one that is past
// connecting or was inherited, with the inode.
func (s *sockets) take(c *notify.Call) (socket, error) {
	path := "/proc/" + strconv.Itoa(c.TID) + "/fd/" + strconv.Itoa(c.Int(0))
	inode, err := inodeOf(path)
	if err != nil {
		return socket{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	fresh, ok := s.fresh[inode]
	if !ok {
		return socket{inode: inode}, unix.EISCONN
	}
	delete(s.fresh, inode)
	fresh.seenAt = path
	return socket{fresh, inode}, nil
}

// keep puts a socket back, for another call.
func (s *sockets) keep(k socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fresh[k.inode] = k.freshSocket
	if !s.sweeping {
		s.sweeping = true
		go s.sweep()
	}
}

func (s *sockets) setListening(inode uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.listening) >= 2*s.survivors+fewListeners {
		open := openSockets()
		maps.DeleteFunc(s.listening, func(inode uint64, _ bool) bool { return open[inode] == "" })
		s.survivors = len(s.listening)
	}
	s.listening[inode] = true
}

func (s *sockets) isListening(inode uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listening[inode]
}

// sweep runs while there are fresh sockets.
func (s *sockets) sweep() {
	const every = time.Second
	for more := true; more; {
		time.Sleep(every)
		s.release(every)
		s.mu.Lock()
		more = len(s.fresh) > 0
		s.sweeping = more
		s.mu.Unlock()
	}
}

// release closes the copies of sockets that the command has closed, which would
// keep their addresses taken. One that no call has named yet is left for a while,
// as it may still be on its way to the caller.
func (s *sockets) release(unusedFor time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var open map[uint64]string
	for inode, fresh := range s.fresh {
		found, err := inodeOf(fresh.seenAt)
		stillThere, justMade := err == nil && found == inode, fresh.seenAt == "" && time.Since(fresh.made) < unusedFor
		if stillThere || justMade {
			continue
		}
		if open == nil {
			open = openSockets()
		}
		if fresh.seenAt = open[inode]; fresh.seenAt != "" {
			s.fresh[inode] = fresh
		} else {
			unix.Close(fresh.fd)
			delete(s.fresh, inode)
		}
	}
}

// openSockets returns a descriptor's path for each socket that the command has.
func openSockets() map[uint64]string {
	open := map[uint64]string{}
	processes, _ := proctree.Descendants(os.Getpid()) // a socket that is missed can no longer connect
	for _, p := range processes {
		dir := "/proc/" + strconv.Itoa(p.ID) + "/fd/"
		entries, _ := os.ReadDir(dir)
		for _, e := range entries {
			if inode, err := inodeOf(dir + e.Name()); err == nil {
				open[inode] = dir + e.Name()
			}
		}
	}
	return open
}
