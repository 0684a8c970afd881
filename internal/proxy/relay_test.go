package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

func noise(seed byte, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	b[0] = 0
	return b
}

// More transfers than pipes, so that both ways of copying carry some.
func TestBulkBytesArriveUnchanged(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.serveTCP(7, echo)
	var transfers sync.WaitGroup
	for i := range byte(12) {
		conn, data := f.tunnel("a.test:7"), noise(i, 2<<20)
		go func() {
			_, _ = conn.Write(data)
			_ = conn.CloseWrite()
		}()
		transfers.Go(func() {
			if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, data) {
				t.Errorf("%d of %d bytes came back, or not the same ones: %v", len(got), len(data), err)
			}
		})
	}
	transfers.Wait()
}

func TestHalfCloseBothWays(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.serveTCP(1, func(c *net.TCPConn) {
		data, _ := io.ReadAll(c)
		_, _ = c.Write(bytes.ToUpper(data))
	})
	conn := f.send(connectRequest("a.test:1") + "sent early")
	_ = conn.CloseWrite()
	expect(t, conn, established+"SENT EARLY")

	received := make(chan []byte)
	f.serveTCP(2, func(c *net.TCPConn) {
		_ = c.CloseWrite()
		data, _ := io.ReadAll(c)
		received <- data
	})
	conn = f.tunnel("a.test:2")
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	_, _ = io.WriteString(conn, "still open")
	conn.Close()
	contains(t, string(<-received), "still open")
}

func TestResetsPassThrough(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.serveTCP(1, func(c *net.TCPConn) {
		_, _ = c.Read(make([]byte, 1))
		reset(c)
	})
	conn := f.tunnel("a.test:1")
	_, _ = conn.Write([]byte{0})
	if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the client saw %v; want a reset", err)
	}

	result := make(chan error)
	f.serveTCP(2, func(c *net.TCPConn) {
		_, err := io.ReadAll(c)
		result <- err
	})
	reset(f.tunnel("a.test:2"))
	if err := <-result; !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the server saw %v; want a reset", err)
	}
}

func TestUploadEndsWhenTheServerLeaves(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.serveTCP(1, func(c *net.TCPConn) { _, _ = io.CopyN(io.Discard, c, 1<<20) })
	conn, data := f.tunnel("a.test:1"), noise(1, 1<<20)
	var err error
	for err == nil {
		_, err = conn.Write(data)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the upload hung")
	}
}

func TestUpstreamFailuresNameTheirCause(t *testing.T) {
	f := newFixture(t, Config{}, "*.test")
	f.dns["gone.test"] = nil
	f.wantStatus("gone.test:80", http.StatusBadGateway)
	f.want("notice", "cannot reach gone.test:80: the name lookup failed: no such host")
	contains(t, get(f.client("http", nil), "http://a.test/"), "502 deadbolt: cannot reach a.test:80: connection refused")
	contains(t, get(f.client("socks5", nil), "http://a.test/"), "connection refused")
	f.wantNone("denial")

	slow := newFixture(t, Config{Dial: func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}}, "a.test")
	slow.proxy.limits.dial = time.Millisecond
	slow.wantStatus("a.test:80", http.StatusGatewayTimeout)
	slow.want("notice", "timed out")
}

func TestASilentAddressDoesNotHoldUpTheOthers(t *testing.T) {
	var f *fixture
	f = newFixture(t, Config{Dial: func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
		if addr.Addr().Is4() {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return f.dialServer(ctx, addr)
	}}, "a.test")
	f.dns["a.test"] = []string{"192.0.2.1", "192.0.2.2", "192.0.2.3", "2001:db8::1"}
	f.serveTCP(80, echo)
	f.wantStatus("a.test:80", http.StatusOK)
	f.want("dial", "[2001:db8::1]:80")
}

func liveMemory() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc + m.StackInuse)
}

func TestTwoThousandConnectionsHold(t *testing.T) {
	const count = 2000
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil || files.Cur < 4*count+100 {
		t.Skipf("needs %d descriptors", 4*count+100)
	}
	f := newFixture(t, Config{}, "a.test")
	f.serveTCP(7, echo)
	before := liveMemory()
	var conns []net.Conn
	for range count {
		conns = append(conns, f.tunnel("a.test:7"))
	}
	for _, conn := range conns {
		_ = conn.SetDeadline(time.Now().Add(patience))
		_, _ = io.WriteString(conn, "ping\n")
		expect(t, conn, "ping\n")
	}
	// This includes the test's own clients and servers.
	each := (liveMemory() - before) / count
	t.Logf("%d bytes a connection", each)
	if each > 64<<10 {
		t.Errorf("an idle connection holds %d bytes", each)
	}
}

func TestConnectionCap(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.proxy.limits.connections = 2
	f.serveTCP(7, echo)
	first, second := f.tunnel("a.test:7"), f.tunnel("a.test:7")
	extra, err := net.Dial("tcp", f.addr)
	if err == nil {
		defer extra.Close()
		_, err = extra.Read(make([]byte, 1))
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("past the cap: %v; want a reset", err)
	}
	f.want("notice", "may hold 2 at once")
	first.Close()
	second.Close()
	f.proxy.serving.wait(patience)
	f.wantStatus("a.test:7", http.StatusOK)
}

func TestBadHandshakes(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	for text, want := range map[string]string{
		"CONNECT a.test:80 HTTP/1.1\r\nX: " + strings.Repeat("x", maxHead): " 431 ",
		"CONNECT a b HTTP/1.1\r\n\r\n":                                     " 400 ",
		"GET / HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n":      "absolute http:// or https:// URL",
		"\x16\x03\x01":                 "without TLS",
		"\x05\x01\x01":                 "\x05\xff",
		"\x05\x01\x00\x05\x01\x00\x09": "\x05\x00\x05\x08",
		"\x05\x01\x00\x05\x03\x00\x01\x00\x00\x00\x00\x00\x35": "\x05\x00\x05\x07",
		"\x05\x01\x00\x05\x01\x00\x03\x08a.test\x00x\x00\x50":  "\x05\x00\x05\x02",
	} {
		got, _ := io.ReadAll(f.send(text))
		contains(t, string(got), want)
	}
	f.wantNone("lookup", "dial")
}

func TestLargeHandshakesShareABudget(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.serveTCP(80, echo)
	large := "CONNECT a.test:80 HTTP/1.1\r\nX: " + strings.Repeat("x", 4*largeHead) + "\r\n\r\n"
	f.proxy.largeHeads.Store(maxLargeHeads - 1)
	for range 2 { // the first gives its share back
		conn := f.send(large)
		expect(t, conn, established)
	}
	f.proxy.largeHeads.Add(1)
	refusal, _ := io.ReadAll(f.send(large))
	contains(t, string(refusal), "too many large handshakes")
	f.wantStatus("a.test:80", http.StatusOK)
}

func TestStalledHandshakesEnd(t *testing.T) {
	f := newFixture(t, Config{}, "a.test")
	f.proxy.limits.handshake = 50 * time.Millisecond
	for _, text := range []string{"", "CONNECT a.te", "GET http://a.test/ HTTP/1.1\r\n", "\x05\x02\x00", "\x05\x01\x00\x05"} {
		if _, err := io.ReadAll(f.send(text)); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%q was never refused", text)
		}
	}
}

func FuzzHandshake(f *testing.F) {
	for _, seed := range []string{
		"\x05\x01\x00\x05\x01\x00\x03\x06a.test\x00\x50", "\x05\x01\x02\x01\x01u\x01p\x05\x01\x00\x01\x7f\x00\x00\x01\x00\x50",
		connectRequest("a.test:80"), "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n" + connectRequest("[::1]:1"),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		fix := newFixture(t, Config{}, "a.test")
		fix.proxy.handshake(&client{stream: stream{Conn: &scripted{input: input}}, delivered: func() {}})
		for _, name := range fix.seen("lookup") {
			if name != "a.test" {
				t.Errorf("looked up %q", name)
			}
		}
		for _, addr := range fix.seen("dial") {
			if !strings.HasPrefix(addr, publicAddress+":") {
				t.Errorf("dialled %s", addr)
			}
		}
	})
}

// scripted is a peer that sends input, at most step bytes at a time, and keeps what it gets.
type scripted struct {
	net.Conn
	input, output []byte
	step          int
}

func (s *scripted) Read(b []byte) (int, error) {
	if len(s.input) == 0 {
		return 0, io.EOF
	}
	if s.step > 0 {
		b = b[:min(len(b), s.step)]
	}
	n := copy(b, s.input)
	s.input = s.input[n:]
	return n, nil
}

func (s *scripted) Write(b []byte) (int, error) {
	s.output = append(s.output, b...)
	return len(b), nil
}

func (*scripted) Close() error                     { return nil }
func (*scripted) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*scripted) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*scripted) SetDeadline(time.Time) error      { return nil }
func (*scripted) SetReadDeadline(time.Time) error  { return nil }
func (*scripted) SetWriteDeadline(time.Time) error { return nil }
