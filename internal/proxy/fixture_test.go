package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const (
	patience      = 30 * time.Second
	publicAddress = "203.0.113.7"
)

// fixture is a proxy in a made-up network. Every name resolves to publicAddress
// unless dns says otherwise, and a dial reaches only the test's own servers,
// which it picks by port.
type fixture struct {
	testing.TB
	proxy *Proxy
	addr  string

	mu      sync.Mutex
	dns     map[string][]string
	servers map[uint16]string
	events  []string
}

func newFixture(t testing.TB, cfg Config, allow ...string) *fixture {
	t.Helper()
	f := &fixture{TB: t, dns: map[string][]string{}, servers: map[uint16]string{}}
	cfg.Network.Allow = append(cfg.Network.Allow, hostRules(t, allow...)...)
	cfg.Deny = func(d report.Denial) { f.record("denial", d.Text()) }
	cfg.Notice = func(text string) { f.record("notice", text) }
	cfg.Resolve = f.resolve
	if cfg.Dial == nil {
		cfg.Dial = f.dialServer
	}
	var err error
	if f.proxy, err = New(cfg); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.proxy.Close() })
	return f
}

func hostRules(t testing.TB, texts ...string) (rules []policy.HostRule) {
	t.Helper()
	for _, text := range texts {
		rule, err := policy.ParseHostRule(text)
		if err != nil {
			t.Fatal(err)
		}
		rules = append(rules, rule)
	}
	return rules
}

func (f *fixture) record(kind, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, kind+" "+text)
}

// seen returns the recorded events of one kind: denial, notice, lookup or dial.
func (f *fixture) seen(kind string) (texts []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, event := range f.events {
		if text, ok := strings.CutPrefix(event, kind+" "); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

func (f *fixture) want(kind, part string) {
	f.Helper()
	if seen := f.seen(kind); !slices.ContainsFunc(seen, func(s string) bool { return strings.Contains(s, part) }) {
		f.Errorf("no %s with %q among %q", kind, part, seen)
	}
}

func (f *fixture) wantNone(kinds ...string) {
	f.Helper()
	for _, kind := range kinds {
		if seen := f.seen(kind); len(seen) > 0 {
			f.Errorf("unexpected %s: %q", kind, seen)
		}
	}
}

func (f *fixture) resolve(_ context.Context, name string) (addrs []netip.Addr, _ error) {
	f.record("lookup", name)
	texts, special := f.dns[name]
	if !special {
		texts = []string{publicAddress}
	}
	for _, text := range texts {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return addrs, nil
}

func (f *fixture) dialServer(_ context.Context, addr netip.AddrPort) (net.Conn, error) {
	f.record("dial", addr.String())
	f.mu.Lock()
	server := f.servers[addr.Port()]
	f.mu.Unlock()
	if server == "" {
		return nil, syscall.ECONNREFUSED
	}
	return net.Dial("tcp", server)
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// listenAs makes a server that stands for a port of every made-up host.
func (f *fixture) listenAs(port uint16) net.Listener {
	l := listen(f)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.servers[port] = l.Addr().String()
	return l
}

func acceptAll(l net.Listener, serve func(*net.TCPConn)) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			serve(conn.(*net.TCPConn))
		}()
	}
}

func (f *fixture) serveTCP(port uint16, serve func(*net.TCPConn)) {
	go acceptAll(f.listenAs(port), serve)
}

func (f *fixture) serveHTTP(port uint16, handler http.HandlerFunc) {
	server := &http.Server{Handler: handler}
	f.Cleanup(func() { server.Close() })
	l := f.listenAs(port)
	go func() { _ = server.Serve(l) }()
}

// echo hides the socket's type, so that the test itself takes no pipes.
func echo(c *net.TCPConn) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{c}, struct{ io.Reader }{c}, make([]byte, 4096))
}

func (f *fixture) start(token string) {
	l := listen(f)
	f.addr = l.Addr().String()
	f.proxy.Serve(l, token)
}

func dial(t testing.TB, addr string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return conn.(*net.TCPConn)
}

// send opens a connection to the proxy and writes text to it.
func (f *fixture) send(text string) *net.TCPConn {
	f.Helper()
	if f.addr == "" {
		f.start("")
	}
	conn := dial(f, f.addr)
	if _, err := io.WriteString(conn, text); err != nil {
		f.Fatal(err)
	}
	return conn
}

func sendOn(conn net.Conn, text string) net.Conn {
	_, _ = io.WriteString(conn, text)
	return conn
}

func connectRequest(hostport string) string { return "CONNECT " + hostport + " HTTP/1.1\r\n\r\n" }

// status returns the answer to a CONNECT.
func (f *fixture) status(hostport string) int {
	f.Helper()
	conn := f.send(connectRequest(hostport))
	defer conn.Close()
	return readStatus(f, conn)
}

func readStatus(t testing.TB, conn net.Conn) int {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodHead})
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	return resp.StatusCode
}

func (f *fixture) wantStatus(hostport string, want int) {
	f.Helper()
	if got := f.status(hostport); got != want {
		f.Errorf("CONNECT %s answered %d; want %d (%q)", hostport, got, want, f.seen("denial"))
	}
}

func (f *fixture) tunnel(hostport string) *net.TCPConn {
	f.Helper()
	conn := f.send(connectRequest(hostport))
	expect(f, conn, established)
	return conn
}

func expect(t testing.TB, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got[:n], err, want)
	}
}

// client returns an HTTP client that uses the proxy by scheme, http or socks5.
func (f *fixture) client(scheme string, user *url.Userinfo) *http.Client {
	if f.addr == "" {
		f.start("")
	}
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: scheme, User: user, Host: f.addr})}
	f.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

// get returns "status body", or the error.
func get(client *http.Client, location string) string {
	resp, err := client.Get(location)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(resp.StatusCode, " ", string(body))
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q; want it to contain %q", got, want)
	}
}

func sayHost(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host+r.RequestURI) }
