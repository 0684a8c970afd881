package inspect

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func TestRulesDecideEachRequest(t *testing.T) {
	r := newRig(t)
	denial := r.rule("denyRead", "api.test/admin")
	denial.Reason = "Ask the team"
	r.policy.Inspect.Requests = policy.RequestRules{
		Allow: []policy.RequestRule{r.rule("allowRead", "api.test"), r.rule("allowWrite", "api.test/mine")},
		Deny:  []policy.RequestRule{denial},
	}
	r.start(func(w http.ResponseWriter, request *http.Request) { _, _ = io.WriteString(w, request.RequestURI) })
	r.bothVersions(func(c *http.Client) {
		for _, scheme := range []string{"https", "http"} {
			for _, test := range []struct {
				status             int
				method, path, body string
				headers            []string
			}{
				{200, "GET", "/@scope%2fname?a=1;b=%zz", "", nil},
				{200, "PUT", "/mine/x", "data", nil},
				{403, "PUT", "/theirs?key=private", "data", nil},
				{403, "GET", "/theirs", "data", nil},
				{403, "get", "/theirs", "", nil},
				{403, "GET", "/theirs?_method=DELETE", "", nil},
				{403, "GET", "/theirs?a=1;_method=DELETE", "", nil},
				{403, "GET", "/theirs?" + strings.Repeat("a&", 10001) + "%5Fmethod=DELETE", "", nil},
				{403, "GET", "/theirs?_HttpMethod=DELETE", "", nil},
				{200, "GET", "/theirs?payment_method=x&q=_method", "", nil},
				{403, "GET", "/theirs", "", []string{"X_HTTP_Method_Override", "DELETE"}},
				{403, "GET", "/Admin/x", "", nil},
				{400, "PUT", "/mine/../theirs", "", nil},
				{400, "GET", "//admin", "", nil},
				{400, "GET", "/", "", []string{"X-Original-URL", "/admin"}},
			} {
				before := r.reached.Load()
				got := r.do(c, test.method, scheme+"://api.test"+test.path, test.body, test.headers...)
				if passed := r.reached.Load() > before; got.StatusCode != test.status || passed != (test.status == 200) || passed && got.text != test.path {
					t.Errorf("%s %+v: %d %q, reached: %t", scheme, test, got.StatusCode, got.text, passed)
				}
			}
		}
	})
	r.wantTold(
		`blocked request GET https://api.test/Admin/x: denyRead "api.test/admin": Ask the team (s.json:3)`,
		`blocked request PUT https://api.test/theirs: goes beyond allowRead "api.test" (s.json:3)`,
		"allow setting network.allowWrite api.test/theirs")
	if strings.Contains(r.told.String(), "private") {
		t.Error("a denial shows the query")
	}
}

func TestOnlyHostsThatNeedItAreInspected(t *testing.T) {
	r := newRig(t)
	r.secret("TOKEN", token, policy.PartHeaders)
	r.policy.Inspect.Requests.Deny = []policy.RequestRule{r.rule("denyWrite", "ruled.test")}
	r.start(nothing)
	for host, signer := range map[string]*Authority{"api.test": r.ownCA, "ruled.test": r.ownCA, "other.test": r.serverCA} {
		got := r.do(r.client(true), "GET", "https://"+host, "")
		equal(t, got.TLS.PeerCertificates[0].Issuer.CommonName, signer.root.Subject.CommonName)
		equal(t, got.ProtoMajor, 2)
	}
}

func TestNamesMustAgree(t *testing.T) {
	r := newRig(t)
	r.policy.Inspect.Requests.Deny = []policy.RequestRule{r.rule("denyWrite", "api.test")}
	r.start(nothing)
	c := r.client(false)
	equal(t, r.do(c, "GET", "https://api.test", "", "Host", "other.test").StatusCode, 421)
	equal(t, r.do(c, "GET", "https://api.test", "", "Host", "api.test:8443").StatusCode, 421)
	for _, hosts := range [][2]string{{"api.test", "other.test"}, {"other.test", "api.test"}} {
		if tls.Client(r.tunnel(hosts[0]+":443"), &tls.Config{ServerName: hosts[1], RootCAs: r.roots()}).Handshake() == nil {
			t.Errorf("a tunnel to %s served %s", hosts[0], hosts[1])
		}
	}
	r.wantTold("its Host header names another host", "its TLS server name is another host, other.test")
	equal(t, r.reached.Load(), 0)
	equal(t, r.do(c, "GET", "https://api.test", "", "Host", "API.test.:443").StatusCode, 200)
}

func TestServerCertificateIsVerified(t *testing.T) {
	r := newRig(t)
	r.policy.Inspect.AllHosts.Value = true
	r.start(nothing)
	equal(t, r.do(r.client(true), "GET", "https://impostor.test", "").StatusCode, 502)
	equal(t, r.reached.Load(), 0)
	r.wantTold("certificate was not accepted", "extraCaCertPaths")
}

func TestTunnelMayNotHideRequests(t *testing.T) {
	r := newRig(t)
	r.policy.Inspect.Requests.Deny = []policy.RequestRule{r.rule("denyWrite", "*.ruled.test")}
	r.policy.Inspect.Exclude = []policy.HostRule{{Pattern: "pinned.ruled.test"}}
	r.raw = func(net.Conn) { r.reached.Add(1) }
	r.start(func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.WriteString(w, request.Header.Get("Upgrade"))
	})
	for _, opening := range []string{"SSH-2.0-x\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "\r\nPUT / HTTP/1.0\r\n\r\n"} {
		conn := r.tunnel("a.ruled.test:22")
		_, _ = io.WriteString(conn, opening)
		got, _ := io.ReadAll(conn)
		equal(t, string(got), "")
	}
	if tls.Client(r.tunnel("pinned.ruled.test:443"), &tls.Config{ServerName: "pinned.ruled.test", RootCAs: r.roots()}).Handshake() == nil {
		t.Error("an excluded host was reached past its rule")
	}
	for request, status := range map[string]string{
		"PUT / HTTP/1.1\r\n": " 403 ",
		"GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n": " 403 ",
		"CONNECT host.test:22 HTTP/1.1\r\n":                               " 421 ",
	} {
		conn := r.tunnel("a.ruled.test:80")
		_, _ = io.WriteString(conn, request+"Host: a.ruled.test\r\n\r\n")
		if head := readHead(t, conn); !strings.Contains(head, status) {
			t.Errorf("%q: %s", request, head)
		}
	}
	equal(t, r.reached.Load(), 0)
	r.wantTold("it is not HTTP, and so hides its requests", "its TLS is not inspected")
	got := r.do(r.client(false), "GET", "https://a.ruled.test", "", "Connection", "Upgrade", "Upgrade", "h2c")
	equal(t, got.Status+got.text, "200 OK")
}

func TestOtherProtocolsReachAHostWithoutRules(t *testing.T) {
	r := newRig(t)
	r.secret("TOKEN", token, policy.PartHeaders)
	r.raw = func(conn net.Conn) {
		_, _ = io.WriteString(conn, "220 ")
		_, _ = io.Copy(conn, conn)
	}
	r.start(nothing)
	for _, waits := range []bool{false, true} {
		conn := r.tunnel("api.test:25")
		greeting := make([]byte, 4)
		if waits {
			_, err := io.ReadFull(conn, greeting)
			must(t, err)
		}
		_, _ = io.WriteString(conn, "SSH-2.0")
		must(t, closeWrite(conn))
		got, err := io.ReadAll(conn)
		must(t, err)
		equal(t, strings.Trim(string(greeting), "\x00")+string(got), "220 SSH-2.0")
	}
}

func TestOtherProtocolInsideTLSIsExplained(t *testing.T) {
	r := newRig(t)
	r.secret("TOKEN", token, policy.PartHeaders)
	r.start(nothing)
	conn := tls.Client(r.tunnel("api.test:6380"), &tls.Config{ServerName: "api.test", RootCAs: r.roots()})
	_, err := io.WriteString(conn, "*1\r\n$4\r\nPING\r\n")
	must(t, err)
	r.wantTold("what it carries is not HTTP", "allow setting network.tlsTerminate.excludeDomains api.test:6380")
}

func TestRecordBeforeTheHelloDoesNotEscapeInspection(t *testing.T) {
	r := newRig(t)
	r.policy.Inspect.AllHosts.Value = true
	r.start(nothing)
	tunnel := r.tunnel("api.test:443")
	const warningAlert = "\x15\x03\x03\x00\x02\x01\x5a"
	_, err := io.WriteString(tunnel, warningAlert)
	must(t, err)
	conn := tls.Client(tunnel, &tls.Config{ServerName: "api.test", RootCAs: r.roots()})
	must(t, conn.Handshake())
	equal(t, conn.ConnectionState().PeerCertificates[0].Issuer.CommonName, r.ownCA.root.Subject.CommonName)
}

func TestQuestions(t *testing.T) {
	r := newRig(t)
	once := r.rule("askWrite", "api.test/each")
	once.Once = true
	r.policy.Inspect.Requests.Ask = []policy.RequestRule{once, r.rule("askWrite", "api.test"), r.rule("askRead", "whole.test")}
	var asked atomic.Int32
	r.ask = func(q Question) bool {
		asked.Add(1)
		return q.Request != "POST https://api.test/no" || !strings.Contains(q.Reason, "q=1")
	}
	r.start(nothing)
	c := r.client(true)
	for _, test := range []struct {
		method, address string
		status          int
		questions       int32
	}{
		{"GET", "api.test/yes", 200, 0},
		{"POST", "api.test/yes", 200, 1},
		{"POST", "api.test/no?q=1", 403, 1},
		{"POST", "api.test/each", 200, 4},
		{"GET", "whole.test/a", 200, 1},
		{"PUT", "whole.test/b", 200, 0},
	} {
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() { equal(t, r.do(c, test.method, "https://"+test.address, "").StatusCode, test.status) })
		}
		group.Wait()
		equal(t, asked.Swap(0), test.questions)
	}
}

func TestNobodyIsAskedUnderAStrictList(t *testing.T) {
	r := newRig(t)
	r.policy.Network.Strict.Value = true
	r.policy.Inspect.Requests.Ask = []policy.RequestRule{r.rule("askWrite", "api.test")}
	r.ask = func(Question) bool { return true }
	r.start(nothing)
	equal(t, r.do(r.client(true), "POST", "https://api.test", "").StatusCode, 403)
}
