//go:build linux || darwin

package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Request is a command line as its caller would have run it.
type Request struct {
	Args       []string
	Dir        string
	Env        []string
	Files      []*os.File // by descriptor number; closed once the process has ended
	Attributes engine.Attributes
}

// Process is what a handler has started.
type Process interface {
	Signal(syscall.Signal) error
	Wait() (engine.Exit, error)
}

// Ended is the Process of a request that its handler has dealt with itself.
type Ended struct{ Code int }

// Signal does nothing.
func (Ended) Signal(syscall.Signal) error { return os.ErrProcessDone }

// Wait returns at once.
func (e Ended) Wait() (engine.Exit, error) { return engine.Exit{Code: e.Code}, nil }

// Handler starts a request. ctx ends when the caller has gone. An error other
// than a *BecomeError is printed for the caller, whose status is then 125.
type Handler func(ctx context.Context, r Request) (Process, error)

// Serve answers each Call on l. It returns once l is closed and the requests have
// ended. Whoever can reach the socket is served.
func Serve(ctx context.Context, l *net.UnixListener, handle Handler) {
	Accept(l, func(c *net.UnixConn) { serve(ctx, &Conn[toCaller, toServer]{UnixConn: c}, handle) })
}

// Accept runs serve for each client, and closes its connection afterwards. It
// returns once l is closed and the clients have been served.
func Accept(l *net.UnixListener, serve func(*net.UnixConn)) {
	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		c, err := l.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			const untilDescriptorIsFree = 50 * time.Millisecond
			time.Sleep(untilDescriptorIsFree)
			continue
		}
		clients.Go(func() {
			defer c.Close()
			serve(c)
		})
	}
}

func serve(ctx context.Context, conn *Conn[toCaller, toServer], handle Handler) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.CloseRead() })()
	first, open, err := conn.Receive()
	defer CloseAll(open)
	if err != nil || first.Call == nil {
		return
	}
	files, err := Unpack(open, first.Call.Descriptors)
	if err != nil {
		return
	}
	signals := make(chan syscall.Signal, 16)
	go func() {
		defer cancel()
		for {
			message, extra, err := conn.Receive()
			if CloseAll(extra); err != nil {
				return
			}
			select {
			case signals <- message.Signal:
			default: // as the kernel drops a signal that is pending already
			}
		}
	}()
	var answer toCaller
	process, err := handle(ctx, Request{first.Call.Args, first.Call.Dir, first.Call.Env, files, first.Call.Attributes})
	if err == nil {
		answer.Exit, err = follow(ctx, process, signals)
	}
	if answer.Become, _ = errors.AsType[*BecomeError](err); err != nil && answer.Become == nil {
		fmt.Fprintln(files[2], "deadbolt:", err)
		answer.Exit = engine.Exit{Code: 125}
	}
	CloseAll(open)        // first, so that a reader of the caller's output sees its end when the caller exits
	_ = conn.Send(answer) // the caller may have gone
}

// follow passes on signals until the process has ended.
func follow(ctx context.Context, p Process, signals <-chan syscall.Signal) (engine.Exit, error) {
	ended := make(chan struct{})
	defer close(ended)
	go func() {
		for {
			select {
			case sig := <-signals:
				_ = p.Signal(sig) // fails only if it has ended
			case <-ended:
				return
			}
		}
	}()
	defer context.AfterFunc(ctx, func() { _ = p.Signal(syscall.SIGKILL) })()
	return p.Wait()
}
