package proxy

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// company is a second proxy that plays the parent, on a port of f's network.
func company(f *fixture, port uint16, password string) *fixture {
	parent := newFixture(f.TB, Config{}, "*.test")
	parent.serveHTTP(80, sayHost)
	parent.serveTCP(25, func(c *net.TCPConn) { _, _ = io.WriteString(c, "220 ready") })
	parent.proxy.Serve(f.listenAs(port), password)
	return parent
}

func TestParentProxy(t *testing.T) {
	for name, cfg := range map[string]Config{
		"variables": {Env: []string{"HTTPS_PROXY=http://u:p%40ss@corp.test:3128", "http_proxy=u:p%40ss@corp.test:3128", "NO_PROXY=.near.test"}},
		"socks":     {Env: []string{"ALL_PROXY=socks5h://u:p%40ss@corp.test:3128", "no_proxy=near.test"}},
		"setting": {Env: []string{"HTTPS_PROXY=http://unused.test"}, Network: policy.Network{
			ParentProxy: policy.ParentProxy{HTTP: "http://u:p%40ss@corp.test:3128", NoProxy: "*.near.test"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, cfg, "a.test", "x.near.test", "localhost:80")
			parent := company(f, 3128, "p@ss")
			f.serveHTTP(80, sayHost)
			f.wantStatus("denied.test:25", http.StatusForbidden)
			contains(t, get(f.client("http", nil), "http://denied.test/"), "403")
			f.wantNone("dial")

			expect(t, f.tunnel("a.test:25"), "220 ready")
			contains(t, get(f.client("http", nil), "http://a.test/x"), "200 a.test/x")
			f.wantStatus("x.near.test:80", http.StatusOK)
			f.wantStatus("localhost:80", http.StatusOK)
			if got := parent.seen("lookup"); !slices.Equal(slices.Compact(got), []string{"a.test"}) || slices.Contains(f.seen("lookup"), "a.test") {
				t.Errorf("the parent looked up %q and the proxy %q", got, f.seen("lookup"))
			}
		})
	}
}

func TestParentFailuresKeepThePassword(t *testing.T) {
	for location, want := range map[string]string{
		"http://u:hunter2@corp.test:3128":   "parent proxy corp.test:3128: it wants a valid user name and password",
		"socks5://u:hunter2@corp.test:3128": "authentication failed",
		"https://u:hunter2@corp.test:3128":  "TLS handshake",
		"http://u:hunter2@corp.test:1":      "parent proxy corp.test:1: connection refused",
		"http://u:hunter2%@corp.test":       "ALL_PROXY is not a proxy URL",
		"http://u:12/hunter2@corp.test":     "ALL_PROXY is not a proxy URL",
		"ftp://u:hunter2@corp.test":         "ALL_PROXY must start with",
	} {
		f := newFixture(t, Config{Env: []string{"ALL_PROXY=" + location}}, "a.test")
		company(f, 3128, "right")
		f.serveHTTP(80, sayHost) // no falling back to a direct connection
		tunnelled, _ := io.ReadAll(f.send(connectRequest("a.test:80")))
		for _, got := range []string{string(tunnelled), get(f.client("http", nil), "http://a.test/"), strings.Join(f.seen("notice"), "")} {
			if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
				t.Errorf("%s: %q; want %q and no password", location, got, want)
			}
		}
	}
	_, err := New(Config{Network: policy.Network{ParentProxy: policy.ParentProxy{HTTPS: "http://u:hunter2%@x"}}})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a bad setting gave %v", err)
	}
}

func TestOwnProxyPorts(t *testing.T) {
	f := newFixture(t, Config{Env: []string{"NO_PROXY=*"}, Network: policy.Network{
		HTTPProxyPort: policy.Setting[uint16]{Value: 8080}, SOCKSProxyPort: policy.Setting[uint16]{Value: 1080},
	}}, "h.test", "s.test")
	ownHTTP, ownSOCKS := company(f, 8080, ""), company(f, 1080, "")
	contains(t, get(f.client("http", nil), "http://h.test/"), "200")
	contains(t, get(f.client("socks5", nil), "http://s.test/"), "200")
	f.wantStatus("other.test:80", http.StatusForbidden)
	ownHTTP.want("lookup", "h.test")
	ownSOCKS.want("lookup", "s.test")
	f.wantNone("lookup")
}

func TestAParentsAnswerCannotShowItsLogin(t *testing.T) {
	const login = "me:hunter2>>>?"
	token := base64.StdEncoding.EncodeToString([]byte(login))
	f := newFixture(t, Config{Env: []string{"HTTP_PROXY=http://me:hunter2%3E%3E%3E%3F@corp.test:3128"}}, "a.test")
	f.serveHTTP(3128, func(w http.ResponseWriter, r *http.Request) {
		got := r.Header.Get("Proxy-Authorization")
		if r.URL.Path == "/header" {
			w.Header().Set("X-Request", got)
		}
		if r.Method != http.MethodTrace {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, map[string]string{"/page": got, "/link": url.QueryEscape(got), "/honest": "no such page"}[r.URL.Path])
	})
	for _, request := range []string{"GET http://a.test/page", "GET http://a.test/link", "GET http://a.test/header", "TRACE http://a.test/page"} {
		got, _ := io.ReadAll(f.send(request + " HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n"))
		if !strings.Contains(string(got), "its password") || strings.Contains(string(got), token[:12]) {
			t.Errorf("%s was answered with %q", request, got)
		}
	}
	contains(t, get(f.client("http", nil), "http://a.test/honest"), "404 no such page")
}

func TestACommandCannotTakeTheParentsPort(t *testing.T) {
	l := listen(t)
	port := l.Addr().(*net.TCPAddr).AddrPort().Port()
	l.Close() // the parent is down
	f := newFixture(t, Config{Env: []string{fmt.Sprintf("HTTPS_PROXY=http://u:hunter2@localhost:%d", port)}})
	if _, err := f.proxy.Publish(port, nil); err == nil || !strings.Contains(err.Error(), "parent proxy") {
		t.Errorf("publishing its port gave %v", err)
	}
}
