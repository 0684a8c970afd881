package proxy

import (
	"bufio"
	"bytes"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/sniff"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

var errNoToken = errors.New("this proxy belongs to one sandbox and needs its password")

// serveHTTP answers CONNECT itself, which spares most connections the cost of
// an http.Server.
func (p *Proxy) serveHTTP(c *client) {
	if !sniff.StartsMethod(c.ahead[0]) {
		c.lastWords(response(errors.New("this port speaks HTTP and SOCKS5, without TLS")))
		return
	}
	end, err := c.headEnd()
	if err != nil {
		c.lastWords(response(err))
		return
	}
	if !bytes.HasPrefix(c.ahead, []byte(http.MethodConnect+" ")) {
		p.servePlain(c)
		return
	}
	r, err := http.ReadRequest(bufio.NewReaderSize(bytes.NewReader(c.ahead[:end]), end))
	if err != nil {
		line, _, _ := strings.Cut(string(c.ahead[len(http.MethodConnect)+1:end]), " HTTP/")
		p.deny(malformed(line, errors.New("malformed CONNECT request")).Denial)
		c.lastWords(response(err))
		return
	}
	c.skip(end)
	p.serveConnect(c, r)
}

func (p *Proxy) serveConnect(c *client, r *http.Request) {
	err := errNoToken
	if c.authorised(r) {
		err = p.tunnel(c, r.RequestURI, viaTunnel, []byte(established))
	}
	if err != nil {
		c.lastWords(response(err))
	}
}

func (c *client) authorised(r *http.Request) bool {
	basic := http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
	_, password, _ := basic.BasicAuth()
	return c.accepts(password)
}

func (c *client) accepts(password string) bool {
	return c.token == "" || subtle.ConstantTimeCompare([]byte(password), []byte(c.token)) == 1
}

// explain gives the status, headers and body that tell a client about err.
func explain(err error) (status int, header http.Header, body string) {
	header = http.Header{"Content-Type": {"text/plain; charset=utf-8"}}
	if refusal, ok := errors.AsType[*deniedError](err); ok {
		header.Set("X-Proxy-Error", "blocked-by-deadbolt")
		return http.StatusForbidden, header, refusal.Text()
	}
	failure, upstream := errors.AsType[*upstreamError](err)
	switch {
	case upstream && timedOut(failure.err):
		status = http.StatusGatewayTimeout
	case upstream:
		status = http.StatusBadGateway
	case errors.Is(err, errNoToken):
		status = http.StatusProxyAuthRequired
		header.Set("Proxy-Authenticate", `Basic realm="deadbolt"`)
	case errors.Is(err, errOversized), errors.Is(err, errCrowded):
		status = http.StatusRequestHeaderFieldsTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		status = http.StatusRequestTimeout
	default:
		status = http.StatusBadRequest
	}
	return status, header, "deadbolt: " + report.Escape(cause(err)) + "\n"
}

func timedOut(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

// response is a whole HTTP response about err, after which the connection ends.
func response(err error) []byte {
	status, header, body := explain(err)
	var b bytes.Buffer
	fmt.Fprintf(&b, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %d\r\n", status, http.StatusText(status), len(body))
	_ = header.Write(&b)
	b.WriteString("\r\n" + body)
	return b.Bytes()
}
