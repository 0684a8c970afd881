package inspect

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/forwarded"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/mask"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// exchange is one request and its response.
type exchange struct {
	*host
	request  *http.Request // as the command sent it
	scheme   string
	upstream http.RoundTripper
	conceal  *mask.Replacer // the inspector's, and what was made for this request

	uploaded atomic.Bool // the request's body has been read to its end
}

// Request serves one request that was sent to the proxy as an absolute URL.
func (in *Inspector) Request(w http.ResponseWriter, r *http.Request, t policy.Target, upstream http.RoundTripper) {
	in.host(t).handle(w, r, r.URL.Scheme, upstream)
}

func (h *host) handle(w http.ResponseWriter, r *http.Request, scheme string, upstream http.RoundTripper) {
	x := &exchange{host: h, request: r, scheme: scheme, upstream: upstream, conceal: h.concealer}
	if refused := x.judge(); refused != nil {
		x.fail(w, r, refused)
		return
	}
	// HTTP/1 would otherwise cut the upload off once the answer begins. HTTP/2,
	// where this fails, never does.
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy := httputil.ReverseProxy{
		Rewrite:       x.address,
		Transport:     x,
		FlushInterval: -1,
		ErrorHandler:  x.fail,
		ErrorLog:      silentLog(),
	}
	proxy.ServeHTTP(&responseWriter{w, x}, r)
}

func (x *exchange) address(p *httputil.ProxyRequest) {
	// The name as the client gave it: a certificate may list only one of
	// localhost and 127.0.0.1.
	name := strings.TrimSuffix((&url.URL{Host: p.In.Host}).Hostname(), ".")
	p.Out.URL.Scheme, p.Out.URL.User = x.scheme, nil
	p.Out.URL.Host = net.JoinHostPort(name, strconv.Itoa(int(x.target.Port)))
	forwarded.Keep(p)
	if p.Out.Body != nil {
		p.Out.Body = upload{p.Out.Body, x}
	}
	if wantsWebSocket(p.In) {
		p.Out.Header.Set("Upgrade", "websocket")
	} else {
		// Any other protocol, such as h2c, would carry requests that no rule sees.
		p.Out.Header.Del("Upgrade")
		p.Out.Header.Del("Connection")
	}
}

// RoundTrip sends a request that ReverseProxy has made for it to change.
func (x *exchange) RoundTrip(out *http.Request) (*http.Response, error) {
	x.explainStandIns(out)
	if x.entrusted {
		askForPlainAnswer(out)
		if err := x.inject(out); err != nil {
			return nil, err
		}
	}
	response, err := x.upstream.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusSwitchingProtocols &&
		(!wantsWebSocket(x.request) || !strings.EqualFold(response.Header.Get("Upgrade"), "websocket")) {
		err = x.refuse(http.StatusBadGateway, "the server switched to a protocol that cannot be inspected")
	} else if x.entrusted {
		err = x.concealResponse(response)
	}
	if err != nil {
		response.Body.Close()
		return nil, err
	}
	return response, nil
}

// fail answers in the server's place.
func (x *exchange) fail(w http.ResponseWriter, _ *http.Request, err error) {
	var refused *refusal
	var untrusted *tls.CertificateVerificationError
	if errors.As(err, &untrusted) {
		refused = x.refuse(http.StatusBadGateway, "the server's certificate was not accepted: "+untrusted.Err.Error())
		refused.Remedy = report.Set("network.tlsTerminate.extraCaCertPaths", "FILE").After("if a private authority signed it, with that one's PEM file:")
	} else if !errors.As(err, &refused) {
		http.Error(w, "deadbolt: "+report.Escape(shorten(x.describe())+": "+x.cause(err)), http.StatusBadGateway)
		return
	}
	x.Deny(refused.Denial)
	http.Error(w, strings.TrimSuffix(refused.Text(), "\n"), refused.status)
}

// cause words a failure. The errors of net/http quote pieces of what a server
// sent, which may be pieces of a secret, so a host that has one gets few words.
func (x *exchange) cause(err error) string {
	var network *net.OpError
	switch {
	case errors.As(err, &network):
		return network.Error()
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the server closed the connection"
	case !x.entrusted || errors.Is(err, context.Canceled):
		return err.Error()
	}
	return "the server could not be reached, or its answer was not valid HTTP"
}

// responseWriter sees the interim responses, which ReverseProxy relays by itself.
type responseWriter struct {
	http.ResponseWriter
	x *exchange
}

func (w *responseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *responseWriter) WriteHeader(status int) {
	header := w.Header()
	if status < http.StatusOK && w.x.entrusted {
		w.x.concealHeader(header)
	}
	// A full-duplex HTTP/1 server that finds the end of a body after its handler
	// has returned drops the next request on that connection.
	if r := w.x.request; status >= http.StatusOK && r.ProtoMajor == 1 && r.ContentLength != 0 && !w.x.uploaded.Load() {
		header.Set("Connection", "close")
	}
	if _, ok := header["Content-Type"]; !ok {
		header["Content-Type"] = nil // or net/http would guess one
	}
	w.ResponseWriter.WriteHeader(status)
}

// upload notes the end of a request's body.
type upload struct {
	io.ReadCloser
	x *exchange
}

func (u upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		u.x.uploaded.Store(true)
	}
	return n, err
}
