//go:build linux || darwin

package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/threads"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/call"
)

// Request is a command line as its caller would have run it.
type Request struct {
	call.Request

	Files []*os.File // the three standard ones; closed once the process has ended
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
// than a *call.BecomeError is printed for the caller, whose status then tells of it.
type Handler func(ctx context.Context, r Request) (Process, error)

// Serve answers each caller on l. It returns once l is closed and the requests have
// ended. Whoever can reach the socket is served.
func Serve(ctx context.Context, l *net.UnixListener, handle Handler) {
	Accept(l, func(c *net.UnixConn) { ServeOne(ctx, c, handle) })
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
			threads.GrowStack()
			serve(c)
		})
	}
}

// ServeOne answers one caller.
func ServeOne(ctx context.Context, conn *net.UnixConn, handle Handler) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.CloseRead() })()
	r, files, err := receive(conn, call.ReadRequest)
	defer CloseAll(files)
	if err != nil || len(files) != len(call.Standard) {
		return
	}
	// A signal waits for its process. If none comes, it ends the wait for the handler, or for its error.
	var following atomic.Bool
	giveUp := func() {
		if !following.Load() {
			cancel()
		}
	}
	signals := make(chan syscall.Signal, 16)
	go func() {
		defer cancel()
		for {
			sig, extra, err := receive(conn, call.ReadSignal)
			if CloseAll(extra); err != nil {
				return
			}
			select {
			case signals <- sig:
				time.AfterFunc(time.Second, giveUp)
			default: // as the kernel drops a signal that is pending already
			}
		}
	}()
	var exit engine.Exit
	p, err := handle(ctx, Request{r, files})
	if err == nil {
		following.Store(true)
		exit, err = follow(ctx, p, signals)
		following.Store(false)
	}
	answer := call.Answer{Code: exit.Code, Signal: exit.Signal}
	if answer.Become, _ = errors.AsType[*call.BecomeError](err); err != nil && answer.Become == nil {
		complain(ctx, files[2], err)
		answer = call.Answer{Code: engine.StatusFor(err)}
	}
	CloseAll(files)                     // first, so that a reader of the caller's output sees its end when the caller exits
	_, _ = conn.Write(answer.Message()) // the caller may have gone
}

func complain(ctx context.Context, stderr *os.File, err error) {
	printed := make(chan struct{})
	go func() {
		defer close(printed)
		fmt.Fprintln(stderr, report.ErrorText(err))
	}()
	terminal.AwaitReader(printed, ctx.Done())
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
