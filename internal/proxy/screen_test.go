package proxy

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func clientHello(name string) string {
	var peer scripted
	_ = tls.Client(&peer, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake()
	return string(peer.output)
}

// fragment spreads the payload of one TLS record over many.
func fragment(record string) (records string) {
	for payload := record[5:]; payload != ""; {
		n := min(len(payload), 7)
		records, payload = records+record[:3]+string([]byte{0, byte(n)})+payload[:n], payload[n:]
	}
	return records
}

// screened returns what reaches a.test when a client sends input.
func screened(f *fixture, input string, step int) (string, error) {
	var server scripted
	client := &stream{Conn: &scripted{input: []byte(input), step: step}}
	err := (&screen{proxy: f.proxy, client: client, server: &server, target: policy.Target{Host: "a.test", Port: 80}}).run()
	return string(server.output), err
}

const (
	goodRequest = "GET /100% HTTP/1.1\r\nHost: A.test:80\r\n\r\n"
	badRequest  = "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n"
	postHead    = "POST / HTTP/1.1\r\nHost: a.test\r\n"
	chunkedPost = postHead + "Transfer-Encoding: chunked\r\n\r\n3;x=y\r\nabc\r\n0\r\nSum: 1\r\n\r\n"
)

func TestScreenPassesHonestTrafficUnchanged(t *testing.T) {
	f := newFixture(t, Config{}, "a.test", "b.test")
	for _, input := range []string{
		clientHello("a.test") + "rest", clientHello("b.test"), clientHello(""), fragment(clientHello("a.test")),
		goodRequest + "\r\n" + goodRequest, chunkedPost + goodRequest, "GET / HTTP/1.0\n\n",
		postHead + "Content-Length: 35\r\n\r\n" + badRequest + goodRequest,
		postHead + "Upgrade: websocket\r\n\r\n\x81\x85" + badRequest,
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00", "SSH-2.0-OpenSSH_9.2 Debian\r\n\x00", "GET key\r\n", "hello",
		"\x16\x03\x00\x00\x01\x00\x00\x00", strings.Repeat("a", 2*maxHead),
	} {
		for _, step := range []int{0, 1} {
			if got, err := screened(f, input, step); err != nil || got != input {
				t.Errorf("%.60q in steps of %d: %v, and %.60q arrived", input, step, err, got)
			}
		}
	}
	f.wantNone("denial")
}

func TestScreenHoldsBackOtherSites(t *testing.T) {
	for _, input := range []string{
		clientHello("evil.test"), fragment(clientHello("evil.test")), "\x15\x03\x01\x00\x02\x01\x5a" + clientHello("evil.test"),
		badRequest, "\r\n" + badRequest, goodRequest + badRequest, chunkedPost + badRequest,
		postHead + "Content-Length: 2\r\n\r\nab" + badRequest, postHead + "Upgrade: websocket\r\n\r\n" + badRequest,
		postHead + "Host: evil.test\r\n\r\n", postHead + "Host : evil.test\r\n\r\n",
		"get\t/  http/1.1 \nhost:evil.test\n\n", "GET http://a.test/ HTTP/1.1\r\nHost: evil.test\r\n\r\n",
		"GET http://other.test/ HTTP/1.1\r\nHost: a.test\r\nX: evil\r\n\r\n",
		postHead + "Content-Length: 40\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + badRequest,
		strings.Repeat("M", 100) + " / HTTP/1.1\r\nHost: evil.test\r\n\r\n",
		"GET /" + strings.Repeat("a", maxHead) + " HTTP/1.1\r\nHost: evil.test\r\n\r\n",
	} {
		for _, step := range []int{0, 1} {
			f := newFixture(t, Config{}, "a.test")
			if got, err := screened(f, input, step); err == nil || strings.Contains(got, "evil") {
				t.Errorf("%.60q in steps of %d: %v, and %.60q arrived", input, step, err, got)
			}
			f.want("denial", "blocked connection")
		}
	}
}

func TestTLSAndHTTP2ThroughATunnel(t *testing.T) {
	f := newFixture(t, Config{}, "example.com") // the name in httptest's certificate
	server := &httptest.Server{Listener: f.listenAs(443), EnableHTTP2: true, Config: &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) }),
	}}
	server.StartTLS()
	defer server.Close()
	client := f.client("http", nil)
	transport := client.Transport.(*http.Transport)
	transport.TLSClientConfig, transport.ForceAttemptHTTP2 = server.Client().Transport.(*http.Transport).TLSClientConfig, true
	contains(t, get(client, "https://example.com/"), "200 HTTP/2.0")

	err := tls.Client(f.tunnel("example.com:443"), &tls.Config{ServerName: "evil.test"}).Handshake()
	if err == nil || !strings.Contains(err.Error(), "access denied") {
		t.Errorf("with another server name: %v", err)
	}
	f.want("denial", "evil.test:443: not an approved host, given as the TLS server name in a tunnel to example.com:443")
}

func TestOtherProtocolsNeverWait(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.serveTCP(25, func(c *net.TCPConn) {
		_, _ = io.WriteString(c, "220 ready\r\n")
		echo(c)
	})
	conn := f.tunnel("a.test:25")
	expect(t, conn, "220 ready\r\n")
	for _, part := range []string{"EHLO", " me", "\r\n"} {
		_, _ = io.WriteString(conn, part)
		expect(t, conn, part)
	}
}

func TestStalledHelloIsRefused(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.proxy.limits.handshake = 50 * time.Millisecond
	client, peer := net.Pipe()
	defer peer.Close()
	go func() { _, _ = io.Copy(io.Discard, peer) }()
	s := screen{proxy: f.proxy, client: &stream{Conn: client, ahead: []byte(clientHello("a.test")[:20])}, server: &scripted{}}
	if s.run() == nil {
		t.Error("half a hello passed")
	}
	f.want("denial", "TLS server name cannot be checked: timed out")
}

// However the input is cut up, the server gets a prefix of it, and the verdict is the same.
func FuzzScreen(f *testing.F) {
	for _, seed := range []string{clientHello("a.test"), fragment(clientHello("b.test")), chunkedPost + badRequest, "\r\nX y\n"} {
		f.Add([]byte(seed), uint8(3))
	}
	f.Fuzz(func(t *testing.T, input []byte, step uint8) {
		fix := newFixture(t, Config{}, "a.test")
		_, wholeErr := screened(fix, string(input), 0)
		got, err := screened(fix, string(input), int(step))
		if !bytes.HasPrefix(input, []byte(got)) || err == nil && len(got) != len(input) || (err == nil) != (wholeErr == nil) {
			t.Errorf("%q arrived with %v; in one piece the error was %v", got, err, wholeErr)
		}
	})
}
