package testbed

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
)

// Host is a server on the test network. It speaks HTTP and HTTPS on ports 80
// and 443, and answers a path that Mux does not know with "hello from LABEL".
type Host struct {
	// Name goes into URLs and rules alike: "api.t7.test", or "127.0.0.1:40123"
	// unless Isolated.
	Name string
	Addr netip.Addr // other servers may listen on it too
	Mux  *http.ServeMux

	bed         *Bed
	connections atomic.Int64
	mu          sync.Mutex
	requests    []*Request
}

// Request is one HTTP request that reached a Host.
type Request struct {
	Method string
	URL    string // with scheme, Host header and query
	Header http.Header
	Body   string // the first maxLoggedBody bytes that the handler read
}

const maxLoggedBody = 64 << 10

// Host starts the host label.Domain. The label may have dots.
func (b *Bed) Host(label string) *Host {
	b.t.Helper()
	return b.host(label, hostRange4)
}

// Host6 starts a host that has only an IPv6 address.
func (b *Bed) Host6(label string) *Host {
	b.t.Helper()
	Needs(b.t, "testnet")
	return b.host(label, hostRange6)
}

func (b *Bed) host(label, hostRange string) *Host {
	b.t.Helper()
	h := &Host{Addr: netip.AddrFrom4([4]byte{127, 0, 0, 1}), Mux: http.NewServeMux(), bed: b}
	b.hosts[label] = h
	var listeners []net.Listener
	if Isolated() {
		h.Addr = b.address(hostRange)
		h.Name = b.Resolve(label, h.Addr)
		listeners = append(listeners, h.Listen(80), h.Listen(443))
	} else {
		listeners = append(listeners, h.Listen(0))
		h.Name = listeners[0].Addr().String()
	}

	server := &http.Server{
		Handler:  http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.serve(label, w, r) }),
		ErrorLog: log.New(io.Discard, "", 0), // tests break connections on purpose
	}
	b.t.Cleanup(func() { server.Close() })
	config := &tls.Config{
		Certificates: []tls.Certificate{b.Certificate(label+"."+b.Domain, "*."+b.Domain, h.Addr.String())},
		NextProtos:   []string{"h2", "http/1.1"},
	}
	for _, l := range listeners {
		go func() { _ = server.Serve(h.sniff(l, config)) }()
	}
	return h
}

// Listen opens a TCP port of the host until the end of the test. Unless
// Isolated, the system picks the port: see Endpoint.
func (h *Host) Listen(port int) net.Listener {
	h.bed.t.Helper()
	if !Isolated() {
		port = 0
	}
	l, err := net.Listen("tcp", net.JoinHostPort(h.Addr.String(), strconv.Itoa(port)))
	Must(h.bed.t, err)
	h.bed.t.Cleanup(func() { l.Close() })
	return l
}

// Endpoint returns the "name:port" of one of the host's listeners.
func (h *Host) Endpoint(l net.Listener) string {
	if !Isolated() {
		return l.Addr().String()
	}
	return fmt.Sprint(h.Name, ":", l.Addr().(*net.TCPAddr).Port)
}

// TCP serves each connection to a port with handle, then closes it. It returns
// the Endpoint.
func (h *Host) TCP(port int, handle func(*net.TCPConn)) string {
	h.bed.t.Helper()
	l := h.Listen(port)
	go h.accept(l, func(conn net.Conn) {
		defer conn.Close()
		handle(conn.(*net.TCPConn))
	})
	return h.Endpoint(l)
}

func (h *Host) accept(l net.Listener, handle func(net.Conn)) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		h.connections.Add(1)
		go handle(conn)
	}
}

// Connections counts the connections to the host's HTTP and TCP servers.
func (h *Host) Connections() int { return int(h.connections.Load()) }

// Requests returns the requests so far, oldest first.
func (h *Host) Requests() []Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	list := make([]Request, len(h.requests))
	for i, r := range h.requests {
		list[i] = *r
	}
	return list
}

func (h *Host) serve(label string, w http.ResponseWriter, r *http.Request) {
	scheme := "http://"
	if r.TLS != nil {
		scheme = "https://"
	}
	entry := &Request{Method: r.Method, URL: scheme + r.Host + r.URL.RequestURI(), Header: r.Header.Clone()}
	h.mu.Lock()
	h.requests = append(h.requests, entry)
	h.mu.Unlock()
	logged := *r // net/http goes on using the original's body
	logged.Body = loggedBody{r.Body, h, entry}
	if _, pattern := h.Mux.Handler(r); pattern != "" {
		h.Mux.ServeHTTP(w, &logged)
		return
	}
	_, _ = io.Copy(io.Discard, logged.Body)
	fmt.Fprintln(w, "hello from", label)
}

type loggedBody struct {
	io.ReadCloser
	host  *Host
	entry *Request
}

func (b loggedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.host.mu.Lock()
	defer b.host.mu.Unlock()
	b.entry.Body += string(p[:min(n, maxLoggedBody-len(b.entry.Body))])
	return n, err
}

// sniffer yields TLS and plain connections from one port, so that a Name with
// a port serves for both schemes.
type sniffer struct {
	net.Listener
	conns  chan net.Conn
	closed chan struct{}
}

func (h *Host) sniff(l net.Listener, config *tls.Config) net.Listener {
	s := sniffer{l, make(chan net.Conn), make(chan struct{})}
	go func() {
		defer close(s.closed)
		h.accept(l, func(conn net.Conn) {
			const handshakeRecord = 0x16
			reader := bufio.NewReader(conn)
			conn = peekedConn{conn, reader}
			if first, err := reader.Peek(1); err == nil && first[0] == handshakeRecord {
				conn = tls.Server(conn, config)
			}
			select {
			case s.conns <- conn:
			case <-s.closed:
				conn.Close()
			}
		})
	}()
	return s
}

func (s sniffer) Accept() (net.Conn, error) {
	select {
	case conn := <-s.conns:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
