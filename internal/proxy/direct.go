package proxy

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Programs that ignore the proxy variables get a synthetic address for each name,
// from the start of 198.18.0.0/15, which is reserved for benchmarks.
const (
	firstSynthetic = 198<<24 | 18<<16 | 1
	maxNames       = 65000
)

var errTooManyNames = errors.New("a sandbox may look up 65000 different names")

// ServeDirect serves l until Close, and returns at once. Each of its connections
// is judged as one to the same address, synthetic or as seen from the host.
func (p *Proxy) ServeDirect(l net.Listener, to string) {
	p.listen(l, true, func(c *client) {
		if p.tunnel(c, to, viaTunnel, nil) != nil {
			reset(c.Conn)
		}
	})
}

// Lookup returns the address that stands for a name inside the sandbox. No query
// leaves and nobody is asked; both wait for a connection. A name to which no
// connection could be approved is refused and reported now.
func (p *Proxy) Lookup(name string) (netip.Addr, error) {
	host, err := policy.ParseHost(name)
	if err != nil {
		return netip.Addr{}, p.refuse(malformed(name, err))
	}
	t := policy.Target{Host: host}
	if addr, literal := t.Addr(); literal {
		return addr, nil
	}
	if p.isThisMachine(t) {
		return loopback4(), nil
	}
	if refusal, askable := p.currentRules().judge(t); refusal != nil && (!askable || p.cfg.Ask == nil) {
		return netip.Addr{}, p.refuse(refusal)
	}
	addr, err := p.names.assign(host)
	if err != nil {
		p.notice("refused a name lookup: " + err.Error())
	}
	return addr, err
}

// ApprovedNames returns what Lookup would for the first few hosts that the rules name.
// In a hosts file they spare each connection two queries.
func (p *Proxy) ApprovedNames() map[string]netip.Addr {
	const most = 64 // a resolver reads the whole file for each name
	names := map[string]netip.Addr{}
	for _, rule := range p.cfg.Network.Allow[:min(most, len(p.cfg.Network.Allow))] {
		t := policy.Target{Host: rule.Pattern}
		_, literal := t.Addr()
		if literal || t.Host[0] == '*' || p.isThisMachine(t) {
			continue
		}
		if refusal, _ := p.rules.Load().judge(t); refusal != nil {
			continue
		}
		if addr, err := p.names.assign(t.Host); err == nil {
			names[t.Host] = addr
		}
	}
	return names
}

// isThisMachine includes its own name, which many programs look up.
func (p *Proxy) isThisMachine(t policy.Target) bool {
	return t.Loopback() || strings.EqualFold(t.Host, p.hostname())
}

// Names maps names to synthetic addresses and back. One is never reused, since programs
// keep addresses for as long as they like.
type Names struct {
	mu     sync.RWMutex
	list   []string
	number map[string]uint32
}

func (n *Names) assign(name string) (netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	number, known := n.number[name]
	if !known {
		if len(n.list) == maxNames {
			return netip.Addr{}, errTooManyNames
		}
		if n.number == nil {
			n.number = map[string]uint32{}
		}
		number = uint32(len(n.list))
		n.list, n.number[name] = append(n.list, name), number
	}
	var addr [4]byte
	binary.BigEndian.PutUint32(addr[:], firstSynthetic+number)
	return netip.AddrFrom4(addr), nil
}

// restore puts the name back in place of its synthetic address.
func (n *Names) restore(t policy.Target) policy.Target {
	addr, literal := t.Addr()
	if !literal || !addr.Is4() {
		return t
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	if number := binary.BigEndian.Uint32(addr.AsSlice()) - firstSynthetic; number < uint32(len(n.list)) {
		t.Host = n.list[number]
	}
	return t
}
