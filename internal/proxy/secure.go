package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// secureUpstream is upstream for a client that sends an https:// URL in place of
// CONNECT, as older versions of axios do, and so leaves the TLS to the proxy.
type secureUpstream struct {
	proxy  *Proxy
	target policy.Target
}

// reported is a failure of which the user has been told.
type reported struct{ error }

func (u secureUpstream) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := u.proxy.secureTransport().RoundTrip(route{target: u.target}.address(r, "https"))
	if err == nil {
		return resp, nil
	}
	if dialling, ok := errors.AsType[reported](err); ok {
		return nil, dialling.error
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch inspected := u.proxy.inspects(u.target); {
	case untrusted && inspected:
		return nil, err // the inspector makes a denial of it
	case untrusted:
		err = fmt.Errorf("%w; this program leaves TLS to the proxy, which trusts the system's roots, "+
			"or those in SSL_CERT_FILE, and sandbox.network.tlsTerminate.extraCaCertPaths", err)
	case inspected:
		err = withoutQuotes(err)
	}
	return nil, u.proxy.failed(r.Context(), u.target, err)
}

// newSecureTransport dials as a tunnel would, so a parent proxy sees only CONNECT.
func (p *Proxy) newSecureTransport() *http.Transport {
	t := p.newTransport()
	t.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	if p.cfg.Roots != nil {
		t.TLSClientConfig.RootCAs = p.cfg.Roots()
	}
	t.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		to, _ := ctx.Value(routeKey{}).(route)
		conn, err := p.dial(p.alive, to.target, viaTunnel)
		if err != nil {
			return nil, reported{err}
		}
		return conn, nil
	}
	context.AfterFunc(p.alive, t.CloseIdleConnections)
	return t
}
