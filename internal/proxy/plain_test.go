package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func TestEachRequestOnAConnectionIsDecided(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.serveHTTP(80, sayHost)
	f.serveTCP(7, echo)
	conn := f.send("GET http://a.test/x?a=1;b=%zz HTTP/1.1\r\nHost: evil.test\r\n\r\n" +
		"GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n" + connectRequest("a.test:7") + "ping")
	_ = conn.CloseWrite()
	got, _ := io.ReadAll(conn)
	for _, part := range []string{"a.test/x?a=1;b=%zz", "403 Forbidden", "deadbolt allow host b.test", established + "ping"} {
		contains(t, string(got), part)
	}
}

func TestPlainExchangeIsLeftAlone(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.serveHTTP(80, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header()["Content-Type"] = nil
		fmt.Fprint(w, r.Header, string(body))
	})
	conn := f.send("POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\nX-Forwarded-For: me\r\nProxy-Connection: keep-alive\r\n" +
		"Connection: close\r\nContent-Length: 2\r\n\r\nhi")
	got, _ := io.ReadAll(conn)
	contains(t, string(got), "map[Content-Length:[2] X-Forwarded-For:[me]]hi")
	if strings.Contains(string(got), "Content-Type") {
		t.Errorf("a type was added: %q", got)
	}
}

func TestPlainStreamsAndBreaks(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	heard := make(chan struct{})
	f.serveHTTP(80, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "first")
		_ = http.NewResponseController(w).Flush()
		<-heard
		panic(http.ErrAbortHandler)
	})
	resp, err := f.client("http", nil).Get("http://a.test/")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	expect(t, resp.Body, "first")
	close(heard)
	if _, err := io.ReadAll(resp.Body); err == nil {
		t.Error("a broken response looked complete")
	}
}

func TestAnEarlyAnswerEndsTheConnection(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.serveTCP(80, func(c *net.TCPConn) {
		_, _ = http.ReadRequest(bufio.NewReader(c))
		_, _ = io.WriteString(c, "HTTP/1.1 413 Too Large\r\nContent-Length: 1\r\n\r\nx")
		_, _ = io.Copy(io.Discard, c)
	})
	conn := f.send("POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusRequestEntityTooLarge || !resp.Close {
		t.Errorf("status %d, closing %v", resp.StatusCode, resp.Close)
	}
}

func TestPlainUpgrade(t *testing.T) {
	const upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	f := newFixture(t, Config{}, "a.test")
	f.serveTCP(80, func(c *net.TCPConn) {
		_, _ = http.ReadRequest(bufio.NewReader(c))
		_, _ = io.WriteString(c, "HTTP/1.1 101 Switching Protocols\r\n"+upgrade)
		echo(c)
	})
	conn := f.send("GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n" + upgrade)
	if status := readStatus(t, conn); status != http.StatusSwitchingProtocols {
		t.Fatal(status)
	}
	_, _ = io.WriteString(conn, "\x81frame")
	expect(t, conn, "\x81frame")
}

func TestInspectTakesOverOnlyWhatItWants(t *testing.T) {
	f := newFixture(t, Config{Inspect: Inspect{
		Wants: func(target policy.Target) bool { return target.Host != "plain.test" },
		Tunnel: func(ctx context.Context, client net.Conn, _ policy.Target, dial func(context.Context) (net.Conn, error)) {
			_, err := dial(ctx)
			_, _ = io.CopyN(client, client, 5)
			fmt.Fprint(client, err)
		},
		Request: func(w http.ResponseWriter, r *http.Request, _ policy.Target, upstream http.RoundTripper) {
			r.URL.Path = "/inspected"
			forward(w, r, upstream, new(responseBuffers))
		},
	}}, "a.test", "plain.test", "local.test")
	f.dns["local.test"] = []string{"127.0.0.1"}
	f.serveHTTP(80, sayHost)
	contains(t, get(f.client("http", nil), "http://a.test/"), "200 a.test/inspected")
	contains(t, get(f.client("http", nil), "http://plain.test/x"), "200 plain.test/x")
	if status := readStatus(t, sendOn(f.tunnel("plain.test:80"), "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")); status != http.StatusForbidden {
		t.Errorf("an inspected site, named in a tunnel to another, answered %d", status)
	}
	f.wantStatus("other.test:80", http.StatusForbidden)
	expect(t, f.send(connectRequest("local.test:80")+"early"), established+"earlyblocked connection to local.test:80")
}

func TestMoreLargeResponsesThanLargeBuffers(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	body := strings.Repeat("0123456789", bulkBufferSize/4)
	rest := make(chan struct{})
	f.serveHTTP(80, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		_, _ = io.WriteString(w, body[:bufferSize])
		<-rest
		_, _ = io.WriteString(w, body[bufferSize:])
	})
	var readers []*bufio.Reader
	for range maxBulkBuffers + 2 {
		reader := bufio.NewReader(f.send("GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n"))
		_, _ = reader.Peek(1024) // a part of the body, so the response has its buffer
		readers = append(readers, reader)
	}
	if lent := f.proxy.bulkBuffers.Load(); lent != maxBulkBuffers {
		t.Errorf("%d large buffers are lent, not %d", lent, maxBulkBuffers)
	}
	close(rest)
	for _, reader := range readers {
		if got, err := io.ReadAll(reader); err != nil || !strings.HasSuffix(string(got), "\r\n\r\n"+body) {
			t.Errorf("got %d bytes for a body of %d: %v", len(got), len(body), err)
		}
	}
	if lent := f.proxy.bulkBuffers.Load(); lent != 0 {
		t.Errorf("%d large buffers were not given back", lent)
	}
}
