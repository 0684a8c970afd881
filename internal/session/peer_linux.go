package session

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

func dup2(from, to int) error { return os.NewSyscallError("dup3", unix.Dup3(from, to, 0)) }

// checkPeer admits a process of this user's that is confined no more than this one.
// Other programs' sandboxes may let it read the key.
func checkPeer(conn *net.UnixConn) error {
	var peer *unix.Ucred
	err := onDescriptor(conn, func(fd int) (err error) {
		peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	if err != nil {
		return fmt.Errorf("this process is unknown: %w", err)
	} else if int(peer.Uid) != os.Geteuid() {
		return errors.New("this process is another user's")
	}
	own, ownErr := ownConfinement()
	theirs, err := confinementOf(strconv.Itoa(int(peer.Pid)))
	switch {
	case err != nil || ownErr != nil:
		return fmt.Errorf("this process cannot be examined: %w", errors.Join(err, ownErr))
	case theirs.namespaces != own.namespaces:
		return errors.New("this process is in other namespaces than the one that started it")
	case theirs.filters > own.filters || theirs.noNewPrivs > own.noNewPrivs:
		return errors.New("this process is more confined than the one that started it")
	}
	return nil
}

type confinement struct {
	namespaces          string
	filters, noNewPrivs int // Landlock shows only by the second
}

var ownConfinement = sync.OnceValues(func() (confinement, error) { return confinementOf("self") })

func confinementOf(pid string) (c confinement, err error) {
	for _, kind := range [...]string{"user", "mnt", "pid", "net"} {
		id, err := os.Readlink("/proc/" + pid + "/ns/" + kind)
		if err != nil && !errors.Is(err, os.ErrNotExist) { // the kernel may lack the kind
			return c, err
		}
		c.namespaces += id
	}
	status, err := os.ReadFile("/proc/" + pid + "/status")
	field := func(name string) int {
		_, rest, _ := strings.Cut(string(status), "\n"+name+":\t")
		value, _, _ := strings.Cut(rest, "\n")
		n, _ := strconv.Atoi(value) // an old kernel has no such line
		return n
	}
	c.filters, c.noNewPrivs = field("Seccomp")+field("Seccomp_filters"), field("NoNewPrivs")
	return c, err
}
