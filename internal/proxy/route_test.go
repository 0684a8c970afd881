package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// connect plays an engine, and returns the outcome of one connect call.
func (f *fixture) connect(name string, port uint16, blocking bool) (net.Conn, error) {
	addr, err := f.proxy.Lookup(name)
	if err != nil {
		f.Fatal(err)
	}
	l := listen(f)
	near, outcome := dial(f, l.Addr().String()), make(chan error, 1)
	f.proxy.Route(netip.AddrPortFrom(addr, port), blocking, func(err error) (net.Conn, error) {
		if outcome <- err; err != nil {
			return nil, err
		}
		return l.Accept()
	})
	return near, <-outcome
}

func TestRouteGivesTheRealOutcome(t *testing.T) {
	f := newFixture(t, Config{}, "a.test:80", "a.test:81", "local.test")
	f.dns["local.test"] = []string{"127.0.0.1"}
	f.serveHTTP(80, sayHost)
	for target, want := range map[policy.Target]error{
		{Host: "a.test", Port: 81}: syscall.ECONNREFUSED, {Host: "a.test", Port: 82}: syscall.EACCES, {Host: "local.test", Port: 80}: syscall.EACCES,
	} {
		if _, err := f.connect(target.Host, target.Port, true); !errors.Is(err, want) {
			t.Errorf("%v: %v; want %v", target, err, want)
		}
	}
	for request, want := range map[string]int{"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n": http.StatusOK, badRequest: http.StatusForbidden} {
		conn, err := f.connect("a.test", 80, true)
		if err != nil || readStatus(t, sendOn(conn, request)) != want {
			t.Errorf("%q was not answered with %d: %v", request, want, err)
		}
	}
}

func TestRouteDoesNotHoldUpAnEventLoop(t *testing.T) {
	fail := make(chan struct{})
	f := newFixture(t, Config{Dial: func(context.Context, netip.AddrPort) (net.Conn, error) {
		<-fail
		return nil, syscall.EHOSTUNREACH
	}}, "a.test")
	conn, err := f.connect("a.test", 80, false)
	close(fail)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a late failure arrived as %v; want a reset", err)
	}
	f.want("notice", "cannot reach a.test:80")
}

func TestAMarkLeftByACrashOpensNothing(t *testing.T) {
	f := newFixture(t, Config{Published: t.TempDir()})
	f.serveTCP(3000, echo)
	if err := os.WriteFile(f.proxy.mark(3000), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	f.wantStatus("localhost:3000", http.StatusForbidden)
	unmark, err := f.proxy.markPublished(3000)
	if err != nil {
		t.Fatal(err)
	}
	defer unmark()
	f.wantStatus("localhost:3000", http.StatusOK)
	f.wantStatus("127.0.0.2:3000", http.StatusForbidden)
}

func TestABurstSharesALookupButNotAVerdict(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.serveHTTP(80, sayHost)
	f.proxy.recent.answers = map[string]recentAnswer{
		"a.test": {[]netip.Addr{netip.MustParseAddr("10.0.0.1")}, time.Now().Add(time.Hour)},
	}
	f.wantStatus("a.test:80", http.StatusOK)
	err := f.proxy.SetRules(policy.Network{Allow: hostRules(t, "a.test"), DeniedAddresses: []policy.Entry{{Value: "10.0.0.0/8"}}})
	if err != nil {
		t.Fatal(err)
	}
	f.wantStatus("a.test:80", http.StatusForbidden)
	f.wantNone("lookup")

	f.proxy.recent.mu.Lock()
	f.proxy.recent.answers["a.test"] = recentAnswer{f.proxy.recent.answers["a.test"].addrs, time.Now().Add(-recentTime)}
	f.proxy.recent.mu.Unlock()
	f.wantStatus("a.test:80", http.StatusOK)
	f.want("dial", publicAddress)
}
