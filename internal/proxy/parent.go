package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
	socksclient "golang.org/x/net/proxy"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// protocol is how a client asked for a target, which picks the parent proxy.
type protocol uint8

const (
	viaTunnel protocol = iota // CONNECT, or a direct connection
	viaSOCKS
	viaPlainHTTP
)

// parents holds the proxy to chain to for each protocol.
type parents struct {
	byProtocol [3]parent
	bypass     func(policy.Target) bool
}

// parent is a proxy's URL, or why it is unusable, or neither if there is none.
type parent struct {
	url *url.URL
	err error
}

// findParents prefers the user's own proxy ports to parentProxy, and that to
// the environment. A bad setting stops the run. A bad variable fails only the
// connections that need it, as it would outside.
func findParents(n policy.Network, env []string) (parents, error) {
	ownHTTP, ownSOCKS := localParent("http", n.HTTPProxyPort.Value), localParent("socks5", n.SOCKSProxyPort.Value)
	if own := cmp.Or(ownHTTP, ownSOCKS); own.url != nil {
		return parents{[3]parent{own, cmp.Or(ownSOCKS, own), own}, policy.Target.Loopback}, nil
	}
	where := n.ParentProxy.Source.String() + ": parentProxy"
	plain, secure := parseParent(n.ParentProxy.HTTP, where+".http"), parseParent(n.ParentProxy.HTTPS, where+".https")
	if err := cmp.Or(plain.err, secure.err); err != nil {
		return parents{}, err
	}
	getenv := func(name string) string {
		s := project.Dirs{Env: env}
		return cmp.Or(s.Getenv(strings.ToLower(name)), s.Getenv(name))
	}
	fromEnv := func(name string) parent { return parseParent(getenv(name), name) }
	tunnel := cmp.Or(secure, plain, fromEnv("HTTPS_PROXY"), fromEnv("ALL_PROXY"), fromEnv("HTTP_PROXY"))
	plain = cmp.Or(plain, fromEnv("HTTP_PROXY"), fromEnv("ALL_PROXY"))
	return parents{[3]parent{tunnel, tunnel, plain}, noProxy(cmp.Or(n.ParentProxy.NoProxy, getenv("NO_PROXY")))}, nil
}

func localParent(scheme string, port uint16) parent {
	if port == 0 {
		return parent{}
	}
	return parent{url: &url.URL{Scheme: scheme, Host: policy.Target{Host: policy.Localhost, Port: port}.String()}}
}

// parseParent never quotes the text in an error, since it may hold a password.
func parseParent(text, where string) parent {
	if text = strings.TrimSpace(text); text == "" {
		return parent{}
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return parent{err: fmt.Errorf("%s is not a proxy URL (special characters in a password must be percent-encoded)", where)}
	}
	var port string
	switch u.Scheme {
	case "http":
		port = "80"
	case "https":
		port = "443"
	case "socks5", "socks5h":
		u.Scheme, port = "socks5", "1080"
	default:
		return parent{err: fmt.Errorf("%s must start with http://, https:// or socks5://", where)}
	}
	return parent{url: &url.URL{Scheme: u.Scheme, User: u.User, Host: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))}}
}

// noProxy matches targets against a NO_PROXY list, by the rules of net/http.
func noProxy(list string) func(policy.Target) bool {
	choose := sync.OnceValue(func() func(*url.URL) (*url.URL, error) {
		return (&httpproxy.Config{HTTPProxy: "parent", NoProxy: list}).ProxyFunc()
	})
	return func(t policy.Target) bool {
		chosen, err := choose()(&url.URL{Scheme: "http", Host: t.String()})
		return t.Loopback() || chosen == nil && err == nil
	}
}

// parentFor returns the proxy through which t is reached, or nil.
func (p *Proxy) parentFor(t policy.Target, via protocol) (*url.URL, error) {
	chosen := p.parents.byProtocol[via]
	if chosen == (parent{}) || p.parents.bypass(t) {
		return nil, nil
	}
	if chosen.err != nil {
		return nil, chosen.err
	}
	if addr, literal := t.Addr(); literal {
		own, err := p.own.list()
		if err != nil {
			return nil, err
		}
		if refusal := p.rules.Load().checkAddress(t, addr, own); refusal != nil {
			return nil, refusal
		}
	} else if len(p.rules.Load().ranges) > 0 {
		p.notice("deniedResolvedAddresses does not cover the names that the parent proxy " + chosen.url.Host + " resolves")
	}
	return chosen.url, nil
}

// parentError says that the trouble lies with the parent proxy.
type parentError struct {
	host string
	err  error
}

func (e *parentError) Error() string { return "parent proxy " + e.host + ": " + cause(e.err) }
func (e *parentError) Unwrap() error { return e.err }

// dialParent connects to the proxy itself. The user chose its address, so that
// is not checked.
func (p *Proxy) dialParent(ctx context.Context, hostport string) (net.Conn, error) {
	t, err := policy.ParseTarget(hostport)
	if err != nil {
		return nil, err
	}
	addrs, err := p.resolve(ctx, t)
	if err != nil {
		return nil, err
	}
	return p.dialFirst(ctx, addrs, t.Port)
}

// dialThrough opens a tunnel to t through a parent, which resolves the name.
func (p *Proxy) dialThrough(ctx context.Context, parent *url.URL, t policy.Target) (net.Conn, error) {
	conn, err := p.dialParent(ctx, parent.Host)
	if err != nil {
		return nil, &parentError{parent.Host, err}
	}
	unwatch := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	tunnel, err := openTunnel(conn, parent, t)
	if !unwatch() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, &parentError{parent.Host, err}
	}
	return tunnel, nil
}

func openTunnel(conn net.Conn, parent *url.URL, t policy.Target) (net.Conn, error) {
	switch parent.Scheme {
	case "socks5":
		return conn, requestSOCKS(conn, parent.User, t)
	case "https":
		conn = tls.Client(conn, &tls.Config{ServerName: parent.Hostname(), MinVersion: tls.VersionTLS12})
	}
	return requestConnect(conn, parent.User, t)
}

// requestConnect asks the HTTP proxy at the other end of conn for a tunnel to t.
func requestConnect(conn net.Conn, user *url.Userinfo, t policy.Target) (net.Conn, error) {
	head := "CONNECT " + t.String() + " HTTP/1.1\r\nHost: " + t.String() + "\r\n"
	if user != nil {
		head += "Proxy-Authorization: Basic " + basicToken(user) + "\r\n"
	}
	if _, err := conn.Write([]byte(head + "\r\n")); err != nil {
		return nil, err
	}
	s := &stream{Conn: conn}
	end, err := s.headEnd()
	if err != nil {
		return nil, err
	}
	fields := strings.Fields(string(s.ahead[:end]))
	if len(fields) < 2 || !strings.HasPrefix(fields[0], "HTTP/") {
		return nil, errors.New("its answer is not HTTP")
	}
	if status, _ := strconv.Atoi(fields[1]); status/100 != 2 {
		return nil, statusError(status)
	}
	if s.skip(end); len(s.ahead) > 0 { // the server has spoken first
		return s, nil
	}
	return conn, nil
}

// statusError leaves out the parent's own words, which could echo the password.
func statusError(status int) error {
	if status == http.StatusProxyAuthRequired {
		return errors.New("it wants a valid user name and password (407)")
	}
	return fmt.Errorf("it answered %d %s", status, http.StatusText(status))
}

func requestSOCKS(conn net.Conn, user *url.Userinfo, t policy.Target) error {
	var auth *socksclient.Auth
	if user != nil {
		auth = &socksclient.Auth{User: user.Username()}
		auth.Password, _ = user.Password()
	}
	dialer, err := socksclient.SOCKS5("tcp", conn.RemoteAddr().String(), auth, dialled{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", t.String())
	}
	return err
}

// dialled hands the SOCKS client a connection that exists already.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
