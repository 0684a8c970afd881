//go:build linux

package linux

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// line is the supervisor's end of a conversation with the gateway.
type line struct{ *os.File }

// takeLine keeps a copy of f. Without one, init sees the line end and fails that one call.
func (p *process) takeLine(f *os.File) (line, bool) {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		p.spec.Notice("cannot serve a connection: " + err.Error())
		return line{}, false
	}
	_ = unix.SetNonblock(fd, true) // otherwise a wait takes a thread
	return line{os.NewFile(uintptr(fd), "gateway")}, true
}

func (l line) send(errno unix.Errno) error {
	_, err := l.Write([]byte{byte(errno)})
	return err
}

// receive returns the connection in init's next word, or nil if it has none.
func (l line) receive() (net.Conn, error) {
	raw, err := l.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	var wordErr error
	err = raw.Read(func(line uintptr) bool {
		_, fd, wordErr = protocol.ReceiveWord(int(line))
		return !errors.Is(wordErr, unix.EAGAIN)
	})
	if err = errors.Join(err, wordErr); err != nil || fd < 0 {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), "connection")
	defer socket.Close()
	conn, _ := net.FileConn(socket) // short of descriptors, this one client is turned away
	return conn, nil
}

// answer ends a connect call.
func (l line) answer(outcome error) (net.Conn, error) {
	defer l.Close()
	if outcome != nil {
		errno, known := errors.AsType[unix.Errno](outcome)
		if !known {
			errno = unix.EHOSTUNREACH
		}
		return nil, errors.Join(outcome, l.send(errno))
	}
	// For an interrupted caller, init has sent the connection and left. If it left
	// just as this word arrived, the first read reports that.
	_ = l.send(0)
	conn, err := l.receive()
	if errors.Is(err, unix.ECONNRESET) {
		conn, err = l.receive()
	}
	if conn == nil && err == nil {
		err = unix.ECONNABORTED
	}
	return conn, err
}

// serveProxyClient ends a connect call to the proxy's port.
func (p *process) serveProxyClient(l line) {
	if conn, err := l.answer(nil); err == nil { // otherwise the call has failed
		p.spec.Network.ServeConn(conn, "")
	}
}

// answerBind says whether a port is taken on the host.
func (p *process) answerBind(l line, port uint16) {
	defer l.Close()
	if p.spec.Router.Taken(port) {
		_ = l.send(unix.EADDRINUSE) // without a word the call goes ahead
	}
}

// publishOnceAllowed lets the user follow the notice about a port without starting
// the server again. The grant can land in any of several files that do not exist yet,
// so it looks from time to time.
func (p *process) publishOnceAllowed() {
	const every = 300 * time.Millisecond
	for tick := time.Tick(every); ; {
		select {
		case <-p.gone:
			return
		case <-tick:
		}
		if p.spec.Router.Publishes() {
			p.in.startPublishing()
			return
		}
	}
}

// startPublishing applies a grant of allowLocalBinding to the servers that are running.
func (b *sandbox) startPublishing() {
	if b.plan.Gateway && !b.plan.Network.LocalBinding.Value {
		_ = b.ask(protocol.Order{Publish: true}) // fails only if init has gone
	}
}

// publish serves a port on the host until init ends the line.
func (p *process) publish(l line, port uint16) {
	defer l.Close()
	conns := make(chan net.Conn)
	var ready sync.Mutex // one word at a time, and no client's before the first
	ready.Lock()
	withdraw, err := p.spec.Router.Publish(port, func() (net.Conn, error) {
		ready.Lock()
		defer ready.Unlock()
		if err := l.send(0); err != nil {
			return nil, err
		}
		if conn := <-conns; conn != nil {
			return conn, nil
		}
		return nil, io.ErrClosedPipe
	})
	if err != nil {
		ready.Unlock()
		p.spec.Notice(fmt.Sprintf("port %d stays inside the sandbox: %v", port, err))
		return
	}
	defer withdraw()
	defer close(conns)
	err = l.send(0)
	ready.Unlock()
	for err == nil {
		var conn net.Conn
		if conn, err = l.receive(); err == nil {
			conns <- conn
		}
	}
}
