package inspect

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/sniff"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const (
	handshakeTimeout = 30 * time.Second
	idleTimeout      = 90 * time.Second
	maxHeaderBytes   = 256 << 10

	// greetingDelay is how long a silent client is waited for before its server,
	// which in some protocols speaks first, is dialled.
	greetingDelay = 250 * time.Millisecond
)

// Tunnel serves one connection to t, of which nothing has been read. The caller
// closes client afterwards.
func (in *Inspector) Tunnel(ctx context.Context, client net.Conn, t policy.Target, dial Dial) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { client.Close() })

	h := in.host(t)
	conn := &peekedConn{Conn: client}
	var kind sniff.Kind
	var err error
	var server net.Conn // dialled early for a silent client
	if h.reading == nil && h.rules.DecideHost().Action == policy.RequestAllowed {
		kind, server, err = identifyOrGreet(ctx, conn, dial)
	} else {
		kind, err = conn.identify(time.Now().Add(handshakeTimeout))
	}
	switch {
	case server != nil:
		defer server.Close()
		in.Pass(conn, server, t)
	case err != nil:
	case kind == sniff.HTTP:
		h.serve(ctx, conn, "http", dial)
	case kind == sniff.TLS && h.terminates:
		if secured, ok := h.handshake(ctx, conn); ok {
			h.serveSecured(ctx, secured, dial)
		}
	default:
		h.passUnread(ctx, conn, kind, dial)
	}
}

// passUnread relays a connection whose requests cannot be seen, if no rule minds.
func (h *host) passUnread(ctx context.Context, client net.Conn, kind sniff.Kind, dial Dial) {
	if denial := h.judgeUnread(ctx, kind); denial != nil {
		h.Deny(*denial)
		return
	}
	if server, err := dial(ctx); err == nil { // dial reports its own failures
		defer server.Close()
		h.Pass(client, server, h.target)
	}
}

func (h *host) handshake(ctx context.Context, client net.Conn) (*tls.Conn, bool) {
	var denial *report.Denial
	offered := false
	conn := tls.Server(client, &tls.Config{
		NextProtos:             []string{"h2", "http/1.1"},
		SessionTicketsDisabled: true, // resuming would skip the check of the name
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName != "" && !h.isNamed(hello.ServerName) {
				denial = h.connectionDenial("its TLS server name is another host, " + hello.ServerName)
				return nil, errors.New("wrong server name")
			}
			offered = true
			return h.Authority.certificate(h.target.Host)
		},
	})
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	err := conn.HandshakeContext(ctx)
	if err == nil {
		return conn, true
	}
	if denial == nil && !errors.Is(err, context.Canceled) {
		denial = h.connectionDenial("its TLS could not be inspected: " + err.Error())
		if offered {
			denial.Rule = "the program gave up on deadbolt's certificate; it may pin its own or ignore SSL_CERT_FILE"
		}
		denial.Remedy = h.exclusion()
		denial.Minor = true // clients also drop spare connections halfway
	}
	if denial != nil {
		h.Deny(*denial)
	}
	return nil, false
}

func (h *host) exclusion() report.Remedy {
	remedy := report.Set("network.tlsTerminate.excludeDomains", h.target.String())
	remedy.Advice = "keep request rules and credentials off that port, and"
	return remedy
}

// serveSecured explains itself to a client that speaks another protocol inside
// TLS, which net/http would turn away without a word to the user.
func (h *host) serveSecured(ctx context.Context, secured *tls.Conn, dial Dial) {
	if secured.ConnectionState().NegotiatedProtocol != "" {
		h.serve(ctx, secured, "https", dial)
		return
	}
	conn := &peekedConn{Conn: secured}
	switch kind, err := conn.identify(time.Now().Add(handshakeTimeout)); {
	case err != nil:
	case kind == sniff.HTTP:
		h.serve(ctx, conn, "https", dial)
	default:
		denial := h.connectionDenial("its TLS is inspected, and what it carries is not HTTP")
		denial.Remedy, denial.Minor = h.exclusion(), kind == sniff.Undecided // or just a spare connection
		h.Deny(*denial)
	}
}

// serve answers the requests on one connection, over upstream connections that
// end with it.
func (h *host) serve(ctx context.Context, conn net.Conn, scheme string, dial Dial) {
	upstream := &http.Transport{
		DialContext:           func(context.Context, string, string) (net.Conn, error) { return dialFor(ctx, dial) },
		ForceAttemptHTTP2:     true,
		DisableCompression:    true,
		MaxIdleConnsPerHost:   16, // an HTTP/2 client may keep many busy on an HTTP/1 server
		IdleConnTimeout:       idleTimeout,
		TLSHandshakeTimeout:   handshakeTimeout,
		ExpectContinueTimeout: time.Second,
	}
	if scheme == "https" {
		upstream.TLSClientConfig = &tls.Config{RootCAs: h.Roots(), ClientSessionCache: h.sessions}
	}

	listener := &oneConnListener{conn: conn, addr: conn.LocalAddr(), done: make(chan struct{})}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.ProtoMajor == 1 && wantsWebSocket(r) {
				// The server forgets a hijacked connection.
				defer listener.closeIfHijacked()
			}
			h.handle(w, r, scheme, upstream)
		}),
		ConnState:                    listener.track,
		BaseContext:                  func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     silentLog(),
	}
	_ = server.Serve(listener) // it always ends with the listener's error
}

// dialFor makes a connection that ends with ctx at the latest. A transport can
// close only those that are idle.
func dialFor(ctx context.Context, dial Dial) (net.Conn, error) {
	conn, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	return boundConn{conn, context.AfterFunc(ctx, func() { conn.Close() })}, nil
}

type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}

// CloseWrite passes a half-close on.
func (c boundConn) CloseWrite() error { return closeWrite(c.Conn) }

// silentLog keeps net/http, which quotes what peers send, off the command's stderr.
func silentLog() *log.Logger { return log.New(io.Discard, "", 0) }

// oneConnListener hands out one connection and then waits for its end.
type oneConnListener struct {
	conn     net.Conn
	addr     net.Addr
	hijacked bool // set and read on the goroutine that serves an HTTP/1 connection
	once     sync.Once
	done     chan struct{}
}

func (l *oneConnListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConnListener) Addr() net.Addr { return l.addr }

func (l *oneConnListener) Close() error {
	l.once.Do(func() { close(l.done) })
	return nil
}

func (l *oneConnListener) track(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateClosed:
		l.Close()
	case http.StateHijacked:
		l.hijacked = true
	}
}

func (l *oneConnListener) closeIfHijacked() {
	if l.hijacked {
		l.Close()
	}
}
