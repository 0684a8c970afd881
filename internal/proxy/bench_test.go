package proxy

import (
	"io"
	"net"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// compare runs a benchmark against a server on loopback, directly and then
// through a proxy with the system's own dialer.
func compare(b *testing.B, serve func(*net.TCPConn), run func(b *testing.B, open func() net.Conn)) {
	server, front := listen(b), listen(b)
	go acceptAll(server, serve)
	p, err := New(Config{Network: policy.Network{Allow: hostRules(b, server.Addr().String())}})
	if err != nil {
		b.Fatal(err)
	}
	defer p.Close()
	p.Serve(front, "")
	for _, to := range []net.Listener{server, front} {
		b.Run(map[net.Listener]string{server: "direct", front: "tunnel"}[to], func(b *testing.B) {
			run(b, func() net.Conn {
				conn, err := net.Dial("tcp", to.Addr().String())
				if err != nil {
					b.Fatal(err)
				}
				if to == front {
					_, _ = io.WriteString(conn, connectRequest(server.Addr().String()))
					expect(b, conn, established)
				}
				return conn
			})
		})
	}
}

func BenchmarkDownload(b *testing.B) {
	const block = 128 << 10
	compare(b, func(c *net.TCPConn) {
		for buf := make([]byte, block); ; {
			if _, err := c.Write(buf); err != nil {
				return
			}
		}
	}, func(b *testing.B, open func() net.Conn) {
		conn, buf := open(), make([]byte, block)
		defer conn.Close()
		b.SetBytes(block)
		for b.Loop() {
			if _, err := io.ReadFull(conn, buf); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkNewConnection(b *testing.B) {
	compare(b, echo, func(b *testing.B, open func() net.Conn) {
		b.ReportAllocs()
		for b.Loop() {
			conn := open()
			_, _ = io.WriteString(conn, "ping\n")
			expect(b, conn, "ping\n")
			conn.Close()
		}
	})
}

func BenchmarkNewAndClose(b *testing.B) {
	cfg := Config{Network: policy.Network{Allow: hostRules(b, "a.test")}, Env: []string{"HTTPS_PROXY=http://corp.test"}}
	for b.Loop() {
		p, err := New(cfg)
		if err != nil {
			b.Fatal(err)
		}
		p.Close()
	}
}
