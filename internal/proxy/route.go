package proxy

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// A program's thread stands still while its connect call is served, so one with a
// non-blocking socket is told after this long that all is well. A refusal or
// failure that comes later reaches it as a reset.
const (
	answerWait = 250 * time.Millisecond // for the user; once for each host
	dialWait   = 5 * time.Millisecond
)

// Route serves one connect call; see engine.Router.
func (p *Proxy) Route(to netip.AddrPort, blocking bool, answer func(error) (net.Conn, error)) {
	done, ok := p.enter()
	if !ok {
		_, _ = answer(syscall.ENOBUFS)
		return
	}
	call := &call{answer: answer}
	delivered := p.sending.join()
	go func() {
		defer done()
		defer delivered()
		if err := p.route(call, p.routedTarget(to), blocking, delivered); err != nil {
			if conn := call.settle(err); conn != nil {
				reset(conn)
			}
		}
	}()
}

// call is a connect call, which the first outcome settles.
type call struct {
	answer func(error) (net.Conn, error)
	once   sync.Once
	conn   net.Conn
}

// settle returns the caller's connection, if it has one.
func (c *call) settle(outcome error) net.Conn {
	c.once.Do(func() {
		if conn, err := c.answer(outcome); err == nil {
			c.conn = conn
		}
	})
	return c.conn
}

// within runs step, and settles the call as a success if that takes longer than limit.
func (c *call) within(limit time.Duration, blocking bool, step func()) {
	if !blocking {
		defer time.AfterFunc(limit, func() { c.settle(nil) }).Stop()
	}
	step()
}

func (p *Proxy) routedTarget(to netip.AddrPort) policy.Target {
	addr := to.Addr().Unmap()
	if addr.IsUnspecified() { // as the kernel has it
		addr = loopback4()
	}
	return p.names.restore(policy.Target{Host: addr.String(), Port: to.Port()})
}

func (p *Proxy) route(call *call, t policy.Target, blocking bool, delivered func()) (err error) {
	refusal, askable := p.currentRules().judge(t)
	if askable && p.cfg.Ask != nil {
		call.within(answerWait, blocking, func() { refusal = p.decide(t) })
	}
	switch {
	case refusal != nil && t.Loopback():
		// Programs poll for their own servers. Only where the host has one was anything blocked.
		if hostListens(t.Port) {
			p.deny(refusal.Denial)
		}
		return syscall.ECONNREFUSED
	case refusal != nil:
		p.deny(refusal.Denial)
		return syscall.EACCES
	}
	var server net.Conn
	if !p.inspects(t) {
		call.within(dialWait, blocking || t.Loopback(), func() { server, err = p.dial(p.alive, t, viaTunnel) })
		if err != nil {
			return errnoFor(err)
		}
		defer server.Close()
	}
	if conn := call.settle(nil); conn != nil {
		defer conn.Close()
		defer context.AfterFunc(p.alive, func() { _ = conn.Close() })()
		c := &stream{Conn: conn, large: &p.largeHeads}
		defer c.release()
		p.carry(c, server, t, viaTunnel, delivered)
	}
	return nil
}

func errnoFor(err error) error {
	if _, ok := errors.AsType[*deniedError](err); ok {
		return syscall.EACCES
	}
	if timedOut(errors.Unwrap(err)) {
		return syscall.ETIMEDOUT
	}
	return err
}
