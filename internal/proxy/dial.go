package proxy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// attemptDelay is the head start of one address over the next (RFC 8305).
const attemptDelay = 250 * time.Millisecond

// upstreamError is a failure to reach an approved target.
type upstreamError struct {
	target policy.Target
	err    error
}

func (e *upstreamError) Error() string {
	return "cannot reach " + e.target.String() + ": " + cause(e.err)
}

func (e *upstreamError) Unwrap() error { return e.err }

// cause words a network error without the addresses and system call names that
// package net puts around it.
func cause(err error) string {
	switch e := err.(type) { //nolint:errorlint // wrappers of our own have more to say
	case *net.DNSError:
		return "the name lookup failed: " + e.Err
	case *net.OpError:
		return cause(e.Err)
	case *os.SyscallError:
		return cause(e.Err)
	case net.Error:
		if e.Timeout() {
			return "timed out"
		}
	}
	return err.Error()
}

// dial connects to an approved target, through the parent proxy if there is one
// for it, and tells the user if it cannot.
func (p *Proxy) dial(ctx context.Context, t policy.Target, via protocol) (net.Conn, error) {
	limited, cancel := context.WithTimeout(ctx, p.limits.dial)
	defer cancel()
	var conn net.Conn
	parent, err := p.parentFor(t, via)
	switch {
	case err != nil:
	case parent != nil:
		conn, err = p.dialThrough(limited, parent, t)
	default:
		conn, err = p.dialChecked(limited, t)
	}
	if err != nil {
		return nil, p.failed(ctx, t, err)
	}
	p.upstreams.add(conn, t)
	return conn, nil
}

// failed reports why t could not be used. Few clients show what a proxy tells
// them, so the user hears it from here.
func (p *Proxy) failed(ctx context.Context, t policy.Target, err error) error {
	if refusal, ok := errors.AsType[*deniedError](err); ok {
		return p.refuse(refusal)
	}
	err = &upstreamError{t, err}
	if ctx.Err() == nil {
		p.notice(err.Error())
	}
	return err
}

// dialChecked resolves t once and dials only the addresses that pass.
func (p *Proxy) dialChecked(ctx context.Context, t policy.Target) (net.Conn, error) {
	addrs, err := p.resolve(ctx, t)
	if err != nil {
		return nil, err
	}
	var own []netip.Addr
	if !t.Loopback() {
		if own, err = p.own.list(); err != nil {
			return nil, err
		}
	}
	var usable []netip.Addr
	var firstRefusal *deniedError
	rules := p.rules.Load()
	for _, addr := range addrs {
		addr = addr.Unmap().WithZone("")
		if refusal := rules.checkAddress(t, addr, own); refusal != nil {
			firstRefusal = cmp.Or(firstRefusal, refusal)
		} else {
			usable = append(usable, addr)
		}
	}
	if len(usable) == 0 {
		return nil, firstRefusal
	}
	return p.dialFirst(ctx, usable, t.Port)
}

// resolve returns at least one address.
func (p *Proxy) resolve(ctx context.Context, t policy.Target) (addrs []netip.Addr, err error) {
	if addr, literal := t.Addr(); literal {
		return []netip.Addr{addr}, nil
	}
	if t.Loopback() {
		return []netip.Addr{loopback4(), netip.IPv6Loopback()}, nil
	}
	if addrs = p.recent.get(t.Host); addrs != nil {
		return addrs, nil
	}
	if p.cfg.Resolve != nil {
		addrs, err = p.cfg.Resolve(ctx, t.Host)
	} else {
		addrs, err = net.DefaultResolver.LookupNetIP(ctx, "ip", t.Host)
	}
	if err == nil && len(addrs) == 0 {
		err = &net.DNSError{Err: "no such host", Name: t.Host, IsNotFound: true}
	}
	if err == nil {
		p.recent.put(t.Host, addrs)
	}
	return addrs, err
}

// dialFirst returns the first connection that succeeds. Each address starts when
// the one before it fails or has had its head start, so a broken IPv6 route
// costs a moment and not a timeout.
func (p *Proxy) dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	if len(addrs) == 1 {
		return p.dialAddress(ctx, netip.AddrPortFrom(addrs[0].Unmap(), port))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		conn net.Conn
		err  error
	}
	results, won := make(chan attempt), make(chan struct{})
	defer close(won)
	var firstErr error
	for waiting, pending := alternate(addrs), 0; len(waiting)+pending > 0; {
		var next <-chan time.Time
		if len(waiting) > 0 {
			addr := netip.AddrPortFrom(waiting[0].Unmap(), port)
			waiting, pending, next = waiting[1:], pending+1, time.After(attemptDelay)
			go func() {
				conn, err := p.dialAddress(ctx, addr)
				select {
				case results <- attempt{conn, err}:
				case <-won:
					if err == nil {
						_ = conn.Close()
					}
				}
			}()
		}
		select {
		case result := <-results:
			if result.err == nil {
				return result.conn, nil
			}
			pending, firstErr = pending-1, cmp.Or(firstErr, result.err)
		case <-next:
		}
	}
	return nil, firstErr
}

// alternate orders addresses so that the two families take turns.
func alternate(addrs []netip.Addr) []netip.Addr {
	var same, other, ordered []netip.Addr
	for _, addr := range addrs {
		if addr.Unmap().Is4() == addrs[0].Unmap().Is4() {
			same = append(same, addr)
		} else {
			other = append(other, addr)
		}
	}
	for ; len(same) > 0; same, other = other, same[1:] {
		ordered = append(ordered, same[0])
	}
	return append(ordered, other...)
}

func (p *Proxy) dialAddress(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	if p.cfg.Dial != nil {
		return p.cfg.Dial(ctx, addr)
	}
	// DialTCP would bind first, which takes a local port from every other destination.
	return new(net.Dialer).DialContext(ctx, "tcp", addr.String())
}
