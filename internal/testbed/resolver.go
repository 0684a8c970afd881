package testbed

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// The addresses of the suite's network, all reserved for documentation.
const (
	// OwnAddr belongs to the machine that deadbolt runs on, and is not loopback.
	OwnAddr  = "192.0.2.1"
	ownAddr6 = "2001:db8:1::1"

	hostRange4   = "203.0.113.0/24"
	hostRange6   = "2001:db8:2::/120"
	resolverAddr = "127.0.0.1"
)

// resolver hands out the test hosts' addresses and answers queries for their
// names.
type resolver struct {
	mu      sync.Mutex
	names   map[string][]netip.Addr
	queries []string
	taken   [255]bool
	last    int
}

func startResolver() (*resolver, error) {
	conn, err := net.ListenPacket("udp", resolverAddr+":53")
	if err != nil {
		return nil, err
	}
	r := &resolver{names: map[string][]netip.Addr{}}
	go func() {
		buf := make([]byte, 1500)
		for {
			n, from, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			if reply, err := r.answer(buf[:n]); err == nil {
				_, _ = conn.WriteTo(reply, from) // the client asks again
			}
		}
	}()
	return r, nil
}

func (r *resolver) answer(query []byte) ([]byte, error) {
	var m dnsmessage.Message
	if err := m.Unpack(query); err != nil || len(m.Questions) != 1 {
		return nil, errors.New("malformed query")
	}
	q := m.Questions[0]
	name := strings.ToLower(strings.TrimSuffix(q.Name.String(), "."))
	r.mu.Lock()
	r.queries = append(r.queries, name)
	addrs, known := r.names[name]
	r.mu.Unlock()

	m.Response, m.Authoritative, m.RecursionAvailable, m.Additionals = true, true, true, nil
	if !known {
		m.RCode = dnsmessage.RCodeNameError
	}
	header := dnsmessage.ResourceHeader{Name: q.Name, Class: dnsmessage.ClassINET}
	for _, addr := range addrs {
		if addr.Is4() && q.Type == dnsmessage.TypeA {
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		} else if addr.Is6() && q.Type == dnsmessage.TypeAAAA {
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
		}
	}
	return m.Pack()
}

// address reserves an address in a range until the end of the test. It goes
// round, so that a late packet seldom finds a new owner.
func (b *Bed) address(hostRange string) netip.Addr {
	b.t.Helper()
	r := b.resolver()
	r.mu.Lock()
	defer r.mu.Unlock()
	for range r.taken {
		r.last = r.last%(len(r.taken)-1) + 1
		if n := r.last; !r.taken[n] {
			r.taken[n] = true
			b.t.Cleanup(func() { r.mu.Lock(); r.taken[n] = false; r.mu.Unlock() })
			bytes := netip.MustParsePrefix(hostRange).Addr().AsSlice()
			bytes[len(bytes)-1] = byte(n)
			addr, _ := netip.AddrFromSlice(bytes)
			return addr
		}
	}
	b.t.Fatal("no address is free")
	return netip.Addr{}
}

func (b *Bed) resolver() *resolver {
	b.t.Helper()
	Needs(b.t, "testnet")
	return b.suite.resolver
}

// Resolve makes the resolver answer label.Domain with addrs, and returns that
// name.
func (b *Bed) Resolve(label string, addrs ...netip.Addr) string {
	b.t.Helper()
	r, name := b.resolver(), label+"."+b.Domain
	r.mu.Lock()
	defer r.mu.Unlock()
	r.names[name] = addrs
	return name
}

// EtcHosts lists label.Domain in the suite's /etc/hosts, and returns that name.
func (b *Bed) EtcHosts(label string, addr netip.Addr) string {
	b.t.Helper()
	Needs(b.t, "testnet")
	f, err := os.OpenFile(filepath.Join(b.suite.dir, "hosts"), os.O_WRONLY|os.O_APPEND, 0)
	Must(b.t, err)
	name := label + "." + b.Domain
	_, err = fmt.Fprintln(f, addr, name)
	Must(b.t, errors.Join(err, f.Close()))
	return name
}

// Queries returns the names under Domain that the resolver has been asked for.
func (b *Bed) Queries() []string {
	b.t.Helper()
	r := b.resolver()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.queries), func(name string) bool { return !strings.Contains("."+name, "."+b.Domain) })
}
