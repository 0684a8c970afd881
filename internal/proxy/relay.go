package proxy

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	bufferSize = 32 << 10
	toTheEnd   = math.MaxInt64

	// resetGrace is how long the last words of a peer that has reset its
	// connection may wait for the other peer to read them.
	resetGrace = 2 * time.Second
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// bufferPool lends the relay's buffers.
type bufferPool struct{}

func (bufferPool) Get() []byte  { return buffers.Get().(*[bufferSize]byte)[:] }
func (bufferPool) Put(b []byte) { buffers.Put((*[bufferSize]byte)(b[:bufferSize])) }

// writeError marks a failure on the receiving side of a copy.
type writeError struct{ error }

// relay carries bytes both ways until both directions have ended. upload does
// the copying from client to server, and sent is called once that is over. An
// orderly end goes on as a half-close, and anything else as a reset.
func (p *Proxy) relay(client, server net.Conn, sent func(), upload func() error) {
	defer context.AfterFunc(p.alive, func() { _ = server.Close() })()
	var broken atomic.Bool
	finish := func(dst, src net.Conn, err error) {
		if _, unwritable := errors.AsType[writeError](err); unwritable {
			// What dst said before it left, such as an error response, is still to be read.
			broken.Store(true)
			_ = src.SetWriteDeadline(time.Now().Add(resetGrace))
		} else if err == nil && !broken.Load() {
			_ = closeWrite(dst)
		} else {
			reset(dst)
			reset(src)
		}
	}
	downloaded := make(chan struct{})
	go func() {
		defer close(downloaded)
		finish(client, server, p.copy(client, server, toTheEnd))
	}()
	finish(server, client, upload())
	sent()
	<-downloaded
	if broken.Load() {
		reset(client)
		reset(server)
	}
}

// copy moves n bytes from src to dst, or fewer if src ends first. Between
// sockets it holds a buffer or a pipe only while bytes are on their way, so an
// idle connection costs its two descriptors and little else.
func (p *Proxy) copy(dst, src net.Conn, n int64) error {
	from, err := rawSocket(src)
	if err != nil {
		return copyBuffered(dst, src, n)
	}
	to, err := rawSocket(dst)
	spliceable, tuned := err == nil, false
	for moved := 0; n > 0; n -= int64(moved) {
		// Splicing pays only in bulk, and the last transfer is the best guess.
		if spliceable && moved >= bufferSize/2 {
			if !tuned {
				tuned = true
				tuneIfLocal(dst)
			}
			moved, err = p.pipes.splice(to, from, n)
			if errors.Is(err, errors.ErrUnsupported) {
				moved, err = copyOnce(dst, from, n)
			}
		} else {
			moved, err = copyOnce(dst, from, n)
		}
		if err != nil || moved == 0 {
			return err
		}
	}
	return nil
}

// tuneIfLocal prepares a connection over loopback for much data.
func tuneIfLocal(c net.Conn) {
	peer, isTCP := c.RemoteAddr().(*net.TCPAddr)
	if socket, err := rawSocket(c); err == nil && isTCP && peer.IP.IsLoopback() {
		tuneForBulk(socket)
	}
}

func rawSocket(c net.Conn) (syscall.RawConn, error) {
	if socket, ok := c.(syscall.Conn); ok {
		return socket.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}

// copyOnce waits for input and passes on one buffer of it. It moves nothing at
// the end of the input.
func copyOnce(dst net.Conn, from syscall.RawConn, limit int64) (int, error) {
	var buf []byte
	var n int
	var readErr error
	err := from.Read(func(fd uintptr) bool {
		buf = bufferPool{}.Get()
		n, readErr = readSocket(fd, buf[:min(bufferSize, limit)])
		if errors.Is(readErr, syscall.EAGAIN) {
			bufferPool{}.Put(buf)
			return false
		}
		return true
	})
	if err != nil {
		return 0, err
	}
	defer bufferPool{}.Put(buf)
	if n <= 0 {
		return 0, readErr
	}
	return n, send(dst, buf[:n])
}

func copyBuffered(dst, src net.Conn, limit int64) error {
	buf := bufferPool{}.Get()
	defer bufferPool{}.Put(buf)
	for limit > 0 {
		n, readErr := src.Read(buf[:min(bufferSize, limit)])
		if err := send(dst, buf[:n]); err != nil || errors.Is(readErr, io.EOF) {
			return err
		}
		if readErr != nil {
			return readErr
		}
		limit -= int64(n)
	}
	return nil
}

func send(dst net.Conn, b []byte) error {
	if len(b) == 0 {
		return nil
	}
	if _, err := dst.Write(b); err != nil {
		return writeError{err}
	}
	return nil
}
