package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// resolver asks the fixture's stub and nothing else.
func (f *fixture) resolver() *net.Resolver {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		f.Fatal(err)
	}
	f.proxy.ServeDNS(conn)
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", conn.LocalAddr().String())
	}}
}

func TestStubResolverSendsNothingOut(t *testing.T) {
	f := newFixture(t, Config{}, "a.test", "b.test:22")
	resolver := f.resolver()
	for _, c := range [][2]string{{"a.test.", "198.18.0.1"}, {"b.test.", "198.18.0.2"}, {"A.Test.", "198.18.0.1"}} {
		if got, err := resolver.LookupHost(t.Context(), c[0]); err != nil || strings.Join(got, " ") != c[1] {
			t.Errorf("%s is %v, %v; want %s", c[0], got, err, c[1])
		}
	}
	if names, err := resolver.LookupAddr(t.Context(), "198.18.0.1"); err == nil {
		t.Errorf("a reverse lookup gave %v", names)
	}
	if texts, err := resolver.LookupTXT(t.Context(), "a.test."); err == nil {
		t.Errorf("a TXT lookup gave %v", texts)
	}
	f.wantNone("denial")
	_, err := resolver.LookupHost(t.Context(), "secret.evil.test.")
	if dnsErr, ok := errors.AsType[*net.DNSError](err); !ok || !dnsErr.IsNotFound {
		t.Errorf("an unapproved name gave %v", err)
	}
	f.want("denial", "deadbolt allow host secret.evil.test")
	f.wantNone("lookup", "dial")
}

func TestTheQuestionWaitsForTheConnection(t *testing.T) {
	f := newFixture(t, Config{Network: policy.Network{Deny: hostRules(t, "denied.test")}})
	f.proxy.cfg.Ask = func(_ context.Context, target policy.Target) bool {
		f.record("question", target.String())
		return true
	}
	if _, err := f.proxy.Lookup("denied.test"); err == nil {
		t.Error("a denied name got an address")
	}
	addr, err := f.proxy.Lookup("new.test")
	if err != nil {
		t.Fatal(err)
	}
	f.wantNone("question", "lookup")
	f.serveTCP(22, echo)
	f.wantStatus(addr.String()+":22", http.StatusOK) // as a SOCKS client that resolves for itself does
	f.want("question", "new.test:22")
}

func TestNamesAreBounded(t *testing.T) {
	f := newFixture(t, Config{}, "*.test")
	for i := range maxNames {
		if _, err := f.proxy.Lookup(strconv.Itoa(i) + ".test"); err != nil {
			t.Fatal(err)
		}
	}
	_, newErr := f.proxy.Lookup("more.test")
	if _, oldErr := f.proxy.Lookup("7.test"); newErr == nil || oldErr != nil {
		t.Errorf("when full, a new name gave %v and a known one %v", newErr, oldErr)
	}
}

// directTo returns a listener of the proxy's and the port that it stands for.
func (f *fixture) directTo(allowed bool) (net.Listener, uint16) {
	l := listen(f)
	if allowed {
		if err := f.proxy.SetRules(policy.Network{Allow: hostRules(f, l.Addr().String())}); err != nil {
			f.Fatal(err)
		}
	}
	return l, netip.MustParseAddrPort(l.Addr().String()).Port()
}

func TestDirectConnectionIsRefusedWithAReset(t *testing.T) {
	f := newFixture(t, Config{})
	l, port := f.directTo(false)
	conn := dial(t, l.Addr().String())
	f.proxy.ServeDirect(l, l.Addr().String())
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v; want a reset", err)
	}
	f.want("denial", "deadbolt allow host localhost:"+strconv.Itoa(int(port)))
	f.wantNone("dial")
}

// A program may connect, write and exit before the proxy has even accepted.
func TestCloseDeliversWhatWasSent(t *testing.T) {
	f := newFixture(t, Config{})
	f.proxy.limits.drain = patience
	l, port := f.directTo(true)
	const clients = 20
	received := make(chan []byte, clients)
	f.serveTCP(port, func(c *net.TCPConn) {
		data, _ := io.ReadAll(c)
		received <- data
	})
	for range clients {
		conn := dial(t, l.Addr().String())
		_, _ = io.WriteString(conn, "last words")
		conn.Close()
	}
	f.proxy.ServeDirect(l, l.Addr().String())
	f.proxy.Close()
	if dials := len(f.seen("dial")); dials != clients {
		t.Fatalf("%d of %d connections were made", dials, clients)
	}
	for range clients {
		contains(t, string(<-received), "last words")
	}
}

func FuzzDNS(f *testing.F) {
	seed, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{
		{Name: dnsmessage.MustNewName("a.test."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET},
	}}).Pack()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, query []byte) {
		fix := newFixture(t, Config{}, "a.test")
		packed := fix.proxy.answerDNS(query)
		fix.wantNone("lookup", "dial")
		if packed == nil {
			return
		}
		var reply dnsmessage.Message
		if err := reply.Unpack(packed); err != nil || !reply.Response {
			t.Fatalf("the reply is unreadable: %v", err)
		}
		for _, answer := range reply.Answers {
			if !strings.EqualFold(answer.Header.Name.String(), "a.test.") {
				t.Errorf("answered for %s", answer.Header.Name)
			}
		}
	})
}
