package session

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

func dup2(from, to int) error { return os.NewSyscallError("dup2", unix.Dup2(from, to)) }

// checkPeer admits a process of this user's. Only the key keeps out a sandboxed one.
func checkPeer(conn *net.UnixConn) error {
	var peer *unix.Xucred
	err := onDescriptor(conn, func(fd int) (err error) {
		peer, err = unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
		return err
	})
	if err != nil {
		return fmt.Errorf("this process is unknown: %w", err)
	} else if int(peer.Uid) != os.Geteuid() {
		return errors.New("this process is another user's")
	}
	return nil
}
