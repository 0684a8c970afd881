// Package proxy is the only way from a sandbox to the network. It runs in the
// supervisor: it reads where a client wants to go, decides, resolves the name
// once, dials an address that it has checked, and relays the bytes.
package proxy

import (
	"cmp"
	"context"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/sniff"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Config says what a Proxy allows and whom it tells. Every function may be nil,
// and is called from many goroutines.
type Config struct {
	Network policy.Network
	Env     []string // the supervisor's own, which may name a parent proxy

	// CommandEnv is the command's environment, on which Env builds.
	CommandEnv []string

	// Ask decides about an unlisted host. It is called for one host at a time
	// and at most once for each. Without it such hosts are refused.
	Ask func(context.Context, policy.Target) bool

	Deny   func(report.Denial)
	Notice func(string) // why a host was unreachable, say; unescaped, and repeated each time

	// Refresh is called before each decision. Rules that it returns with true
	// take effect as by SetRules.
	Refresh func() (policy.Network, bool)

	Inspect Inspect

	// Roots verify a server for a client that leaves TLS to the proxy. Nil means the system's.
	Roots func() *x509.CertPool

	// Names, unless nil, is shared with other proxies.
	Names *Names

	// Published is the folder in which the project's sandboxes mark the ports that
	// they have on the host, and so open them to each other. No command may write it.
	Published string

	// Resolve and Dial replace the system's resolver and dialer.
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)
}

// Inspect takes over the traffic to some approved targets.
type Inspect struct {
	// Wants picks those targets. If it is set, the other fields must be too.
	Wants func(policy.Target) bool

	// Tunnel serves a connection whose client has been told that it is open.
	// Nothing has been dialled, and no server name checked. The proxy closes
	// client afterwards; dial reports its own failures.
	Tunnel func(ctx context.Context, client net.Conn, t policy.Target, dial func(context.Context) (net.Conn, error))

	// Request serves a request that was sent to the proxy with an absolute URL.
	Request func(w http.ResponseWriter, r *http.Request, t policy.Target, upstream http.RoundTripper)
}

// limits bound what a sandbox can make the supervisor hold.
type limits struct {
	connections int64
	handshake   time.Duration // to finish a greeting, a request head or a ClientHello
	dial        time.Duration // to resolve, connect and get through a parent proxy
	drain       time.Duration // for Close to deliver what clients have already sent
}

// maxHead is the size of the largest request head or ClientHello.
const maxHead = sniff.Enough

// Proxy serves one sandbox.
type Proxy struct {
	cfg     Config
	limits  limits
	parents parents

	running context.Context // ends when Close begins: no new clients or questions
	stop    context.CancelFunc
	alive   context.Context // ends when Close has drained: every connection is cut
	kill    context.CancelFunc

	rules     atomic.Pointer[rules]
	refresh   sync.Mutex
	questions questions
	names     *Names
	upstreams upstreams
	recent    recentNames
	own       ownAddresses
	hostname  func() string
	pipes     pipes

	transport, secureTransport func() *http.Transport

	open        atomic.Int64
	largeHeads  atomic.Int32
	bulkBuffers atomic.Int32
	listening   group // accept loops
	sending     group // connections whose client may have sent something undelivered
	serving     group // all connections
}

// New checks the configuration. It opens nothing and starts no goroutine.
func New(cfg Config) (*Proxy, error) {
	p := &Proxy{cfg: cfg, limits: limits{
		connections: 4096, handshake: 10 * time.Second, dial: 30 * time.Second, drain: 2 * time.Second,
	}}
	p.names = cmp.Or(cfg.Names, new(Names))
	if err := p.SetRules(cfg.Network); err != nil {
		return nil, err
	}
	var err error
	if p.parents, err = findParents(cfg.Network, cfg.Env); err != nil {
		return nil, err
	}
	p.alive, p.kill = context.WithCancel(context.Background())
	p.running, p.stop = context.WithCancel(p.alive)
	p.questions.turn = make(chan struct{}, 1)
	p.transport, p.secureTransport = sync.OnceValue(p.newTransport), sync.OnceValue(p.newSecureTransport)
	p.hostname = sync.OnceValue(func() string {
		name, _ := os.Hostname() // without one, no name is the machine's
		return name
	})
	return p, nil
}

// Close stops listening and ends every connection. A command may exit with
// bytes still in its sockets, so those are first given a moment to leave.
func (p *Proxy) Close() error {
	p.stop()
	p.listening.wait(p.limits.drain)
	p.sending.wait(p.limits.drain)
	p.kill()
	p.serving.wait(p.limits.drain)
	p.transport().CloseIdleConnections()
	p.pipes.close()
	return nil
}

func (p *Proxy) deny(d report.Denial) {
	if p.cfg.Deny != nil {
		p.cfg.Deny(d)
	}
}

func (p *Proxy) notice(text string) {
	if p.cfg.Notice != nil {
		p.cfg.Notice(text)
	}
}
