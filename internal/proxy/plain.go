package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/forwarded"
)

// halfCloseGrace is how long a request outlives the end of its client's input.
// net/http takes that end for a hang-up, but `nc -N` still wants its answer.
const halfCloseGrace = 30 * time.Second

// servePlain serves requests with absolute URLs. Each may name another host, so
// each is decided on its own.
func (p *Proxy) servePlain(c *client) {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	server := http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.serveRequest(c, w, r) }),
		Protocols:         &protocols,
		ReadHeaderTimeout: p.limits.handshake,
		MaxHeaderBytes:    maxHead,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	_ = c.SetReadDeadline(time.Time{})
	_ = server.Serve(&soleListener{conn: &watchedConn{stream: &c.stream, closed: make(chan struct{})}})
}

func (p *Proxy) serveRequest(c *client, w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		p.hijackConnect(c, w, r)
		return
	}
	t, err := p.approveRequest(c, r)
	if err != nil {
		replyError(w, err)
		return
	}
	ctx, cancel := context.WithCancel(p.alive)
	defer cancel()
	defer context.AfterFunc(r.Context(), func() { time.AfterFunc(halfCloseGrace, cancel) })()
	// ReverseProxy aborts a broken response only if it finds a server in the context.
	r = r.WithContext(context.WithValue(ctx, http.ServerContextKey, r.Context().Value(http.ServerContextKey)))
	r.Header.Del("Proxy-Authorization")
	r.Header.Del("Proxy-Connection")
	var to http.RoundTripper = upstream{p, t}
	if r.URL.Scheme == "https" {
		to = secureUpstream{p, t}
	}
	if p.inspects(t) {
		p.cfg.Inspect.Request(w, r, t, to)
	} else {
		forward(w, r, to, &responseBuffers{client: c.Conn, lent: &p.bulkBuffers})
	}
}

// hijackConnect serves a CONNECT that follows plain requests on one connection.
func (p *Proxy) hijackConnect(c *client, w http.ResponseWriter, r *http.Request) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		replyError(w, err)
		return
	}
	defer conn.Close()
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	c.ahead = append(early[:len(early):len(early)], c.ahead...)
	p.serveConnect(c, r)
}

func (p *Proxy) approveRequest(c *client, r *http.Request) (policy.Target, error) {
	if !c.authorised(r) {
		return policy.Target{}, errNoToken
	}
	port := map[string]string{"http": "80", "https": "443"}[r.URL.Scheme]
	if port == "" || r.URL.Host == "" {
		return policy.Target{}, errors.New("this is a proxy: send it an absolute http:// or https:// URL, or CONNECT for anything else")
	}
	return p.approve(net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), port)))
}

// forward relays one exchange, changing only what belongs to a single hop.
func forward(w http.ResponseWriter, r *http.Request, to http.RoundTripper, buffers *responseBuffers) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	w.Header()["Content-Type"] = nil // or the server would guess one
	upload := &upload{ReadCloser: r.Body}
	upload.ended.Store(r.ContentLength == 0)
	r.Body = upload
	// In full duplex, net/http loses the request after one whose body was left unread.
	closeIfEarly := func() {
		if !upload.ended.Load() {
			w.Header().Set("Connection", "close")
		}
	}
	(&httputil.ReverseProxy{
		ModifyResponse: func(response *http.Response) error {
			closeIfEarly()
			buffers.size = response.ContentLength
			return nil
		},
		Rewrite:       forwarded.Keep,
		Transport:     to,
		FlushInterval: -1,
		BufferPool:    buffers,
		ErrorLog:      log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			closeIfEarly()
			replyError(w, err)
		},
	}).ServeHTTP(w, r)
}

const (
	bulkBufferSize = 512 << 10
	maxBulkBuffers = 8
)

// responseBuffers gives a large response a large buffer, which saves system calls.
type responseBuffers struct {
	client net.Conn
	size   int64         // of the response
	lent   *atomic.Int32 // counts the proxy's large buffers
}

func (r *responseBuffers) Get() []byte {
	if r.size <= bulkBufferSize {
		return bufferPool{}.Get()
	}
	if r.lent.Add(1) > maxBulkBuffers {
		r.lent.Add(-1)
		return bufferPool{}.Get()
	}
	tuneIfLocal(r.client)
	return make([]byte, bulkBufferSize)
}

func (r *responseBuffers) Put(b []byte) {
	if len(b) == bulkBufferSize {
		r.lent.Add(-1)
	} else {
		bufferPool{}.Put(b)
	}
}

// upload is a request's body that knows whether it has been read to the end.
type upload struct {
	io.ReadCloser
	ended atomic.Bool
}

func (u *upload) Read(b []byte) (int, error) {
	n, err := u.ReadCloser.Read(b)
	if errors.Is(err, io.EOF) {
		u.ended.Store(true)
	}
	return n, err
}

func replyError(w http.ResponseWriter, err error) {
	status, header, body := explain(err)
	maps.Copy(w.Header(), header)
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

// upstream sends plain requests to one approved target, whatever their URL says.
type upstream struct {
	proxy  *Proxy
	target policy.Target
}

// route tells the shared transport where one request goes.
type route struct {
	target policy.Target
	parent *url.URL
}

type routeKey struct{}

// address returns a copy of r that takes this route.
func (to route) address(r *http.Request, scheme string) *http.Request {
	out := r.WithContext(context.WithValue(r.Context(), routeKey{}, to))
	location := *r.URL
	location.Scheme, location.Host, location.User = scheme, to.target.String(), nil
	out.URL, out.Host = &location, cmp.Or(r.Host, r.URL.Host)
	return out
}

func (u upstream) RoundTrip(r *http.Request) (*http.Response, error) {
	parent, err := u.proxy.parentFor(u.target, viaPlainHTTP)
	if err != nil {
		return nil, u.proxy.failed(r.Context(), u.target, err)
	}
	out := route{u.target, parent}.address(r, "http")
	var resp *http.Response
	if parent != nil && parent.Scheme != "socks5" {
		// An HTTP parent takes its destination from here, so it gets the checked spelling.
		out.Host = hostHeader(u.target)
		resp, err = u.proxy.askParent(out, parent.User)
	} else {
		resp, err = u.proxy.transport().RoundTrip(out)
	}
	if err != nil && u.proxy.inspects(u.target) {
		err = withoutQuotes(err)
	}
	if err == nil {
		return resp, nil
	}
	if parent != nil {
		err = &parentError{parent.Host, err}
	}
	return nil, u.proxy.failed(r.Context(), u.target, err)
}

// withoutQuotes drops the words of net/http's own errors, which quote what the
// server sent: that may be a masked credential.
func withoutQuotes(err error) error {
	_, network := errors.AsType[net.Error](err)
	if _, denied := errors.AsType[*deniedError](err); network || denied {
		return err
	}
	return errors.New("it gave no valid HTTP answer")
}

func hostHeader(t policy.Target) string {
	if t.Port == 80 {
		t.Port = 0
	}
	return t.String()
}

func (p *Proxy) newTransport() *http.Transport {
	return &http.Transport{
		Proxy: func(r *http.Request) (*url.URL, error) {
			to, _ := r.Context().Value(routeKey{}).(route)
			return to.parent, nil
		},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			to, _ := ctx.Value(routeKey{}).(route)
			ctx, cancel := context.WithTimeout(ctx, p.limits.dial)
			defer cancel()
			if to.parent != nil {
				return p.dialParent(ctx, to.parent.Host)
			}
			return p.dialChecked(ctx, to.target)
		},
		DisableCompression:     true,
		MaxIdleConns:           128,
		MaxIdleConnsPerHost:    32,
		IdleConnTimeout:        30 * time.Second,
		TLSHandshakeTimeout:    p.limits.dial,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: 1 << 20,
	}
}

// soleListener yields one connection, and ends when that is closed.
type soleListener struct {
	conn  *watchedConn
	taken bool
}

func (l *soleListener) Accept() (net.Conn, error) {
	if l.taken {
		<-l.conn.closed
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.conn, nil
}

func (l *soleListener) Close() error   { return nil }
func (l *soleListener) Addr() net.Addr { return l.conn.LocalAddr() }

type watchedConn struct {
	*stream
	once   sync.Once
	closed chan struct{}
}

func (c *watchedConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.stream.Close()
}
