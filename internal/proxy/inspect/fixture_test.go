package inspect

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/mask"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const token = "ghp_dummy0123456789dummy0123456789dummy0"

// rig is a proxy with an inspector in front of loopback servers, which stand
// for every name: port 443 is HTTPS, 80 is HTTP, and others go to raw.
type rig struct {
	t      testing.TB
	policy policy.Policy
	vault  mask.Vault
	ask    func(Question) bool
	raw    func(net.Conn)

	serverCA, ownCA *Authority
	addr            string
	reached         atomic.Int32
	open            atomic.Int32 // connections to the HTTPS server

	mu   sync.Mutex
	told strings.Builder
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t}
	var err error
	r.serverCA, err = NewAuthority()
	must(t, err)
	r.ownCA, err = NewAuthority()
	must(t, err)
	r.policy.Network.Allow = []policy.HostRule{{Pattern: "*.test"}}
	r.policy.Inspect.Terminate.Value = true
	return r
}

// secret masks a value for api.test and returns its stand-in.
func (r *rig) secret(name, value string, into policy.Parts) string {
	standIn, err := r.vault.Mask(&policy.Mask{Name: name, Hosts: []policy.HostRule{{Pattern: "api.test"}}, Into: into}, value)
	must(r.t, err)
	return standIn
}

func (r *rig) rule(key, text string) policy.RequestRule {
	place, err := policy.ParsePlace(text, true)
	must(r.t, err)
	return policy.RequestRule{Place: place, Write: strings.HasSuffix(key, "Write"), Source: policy.Source{File: "s.json", Line: 3, Key: "network." + key}}
}

func pool(a *Authority) *x509.CertPool {
	p := x509.NewCertPool()
	p.AddCert(a.root)
	return p
}

func (r *rig) listen() net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(r.t, err)
	r.t.Cleanup(func() { l.Close() })
	return l
}

func (r *rig) start(handler http.HandlerFunc) {
	counted := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.reached.Add(1)
		handler(w, request)
	})
	plain := httptest.NewServer(counted)
	r.t.Cleanup(plain.Close)
	secure := &http.Server{Handler: counted, ErrorLog: silentLog(), TLSConfig: &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName == "impostor.test" {
				return r.ownCA.certificate(hello.ServerName)
			}
			return r.serverCA.certificate(hello.ServerName)
		},
	}}
	secure.ConnState = func(_ net.Conn, state http.ConnState) {
		r.open.Add(map[http.ConnState]int32{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	secureListener, rawListener := r.listen(), r.listen()
	go func() { _ = secure.ServeTLS(secureListener, "", "") }()
	r.t.Cleanup(func() { secure.Close() })
	go func() {
		for conn, err := rawListener.Accept(); err == nil; conn, err = rawListener.Accept() {
			go func() { defer conn.Close(); r.raw(conn) }()
		}
	}()

	var p *proxy.Proxy
	config := Config{
		Policy: &r.policy, Secrets: r.vault.Secrets(), Authority: r.ownCA,
		Roots: func() *x509.CertPool { return pool(r.serverCA) },
		Deny:  func(d report.Denial) { r.tell(d.Text()) }, Notice: r.tell,
		Pass: func(client, server net.Conn, t policy.Target) { p.Pass(client, server, t) },
	}
	if r.ask != nil {
		config.Ask = func(_ context.Context, q Question) bool { return r.ask(q) }
	}
	in := New(config)
	p, err := proxy.New(proxy.Config{
		Network: r.policy.Network, Deny: config.Deny, Notice: r.tell, Roots: config.Roots,
		Inspect: proxy.Inspect{Wants: in.Wants, Tunnel: in.Tunnel, Request: in.Request},
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("203.0.113.1")}, nil
		},
		Dial: func(_ context.Context, addr netip.AddrPort) (net.Conn, error) {
			l := map[uint16]net.Listener{80: plain.Listener, 443: secureListener}[addr.Port()]
			if l == nil {
				l = rawListener
			}
			return net.Dial("tcp", l.Addr().String())
		},
	})
	must(r.t, err)
	l := r.listen()
	r.addr = l.Addr().String()
	p.Serve(l, "")
	r.t.Cleanup(func() { p.Close() })
}

func (r *rig) tell(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.told.WriteString(text + "\n")
}

// wantTold waits for a denial or notice with every one of parts.
func (r *rig) wantTold(parts ...string) {
	r.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(time.Millisecond) {
		r.mu.Lock()
		told := r.told.String()
		r.mu.Unlock()
		missing := false
		for _, part := range parts {
			missing = missing || !strings.Contains(told, part)
		}
		if strings.Contains(told, token) || missing && time.Now().After(deadline) {
			r.t.Fatalf("want %q, and no secret, in:\n%s", parts, told)
		}
		if !missing {
			return
		}
	}
}

func (r *rig) roots() *x509.CertPool {
	roots := pool(r.ownCA)
	roots.AddCert(r.serverCA.root)
	return roots
}

func (r *rig) client(http2 bool) *http.Client {
	transport := &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: r.addr}), TLSClientConfig: &tls.Config{RootCAs: r.roots()},
		ForceAttemptHTTP2: http2, DisableCompression: true,
	}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: 5 * time.Minute}
}

// bothVersions runs test with an HTTP/1.1 client and an HTTP/2 one.
func (r *rig) bothVersions(test func(*http.Client)) {
	test(r.client(false))
	test(r.client(true))
}

// answer is a response whose body has been read.
type answer struct {
	*http.Response
	text string
}

// do sends a request with headers given as name and value by turns.
func (r *rig) do(c *http.Client, method, address, body string, headers ...string) answer {
	r.t.Helper()
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	must(r.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	response, err := c.Do(request)
	must(r.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(r.t, err)
	return answer{response, string(text)}
}

func (r *rig) tunnel(hostport string) net.Conn {
	r.t.Helper()
	conn, err := net.Dial("tcp", r.addr)
	must(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	must(r.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, "CONNECT "+hostport+" HTTP/1.1\r\nHost: "+hostport+"\r\n\r\n")
	must(r.t, err)
	if head := readHead(r.t, conn); !strings.HasPrefix(head, "HTTP/1.1 200") {
		r.t.Fatal(head)
	}
	return conn
}

func readHead(t testing.TB, conn io.Reader) (head string) {
	t.Helper()
	for b := []byte{0}; !strings.HasSuffix(head, "\r\n\r\n"); head += string(b) {
		_, err := io.ReadFull(conn, b)
		must(t, err)
	}
	return head
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("\n got %v\nwant %v", got, want)
	}
}

func nothing(http.ResponseWriter, *http.Request) {}
