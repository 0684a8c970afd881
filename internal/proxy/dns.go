package proxy

import (
	"context"
	"errors"
	"net"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	maxQuery     = 1232 // what resolvers expect to fit in a datagram
	syntheticTTL = 60   // seconds
)

// ServeDNS answers the sandbox's resolver on conn from Lookup until Close, which
// closes conn. It returns at once. It never forwards a query.
func (p *Proxy) ServeDNS(conn net.PacketConn) {
	leave := p.listening.join()
	unwatch := context.AfterFunc(p.running, func() { _ = conn.Close() })
	go func() {
		defer leave()
		defer unwatch()
		defer conn.Close()
		for query := make([]byte, maxQuery); ; {
			n, from, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			if reply := p.answerDNS(query[:n]); reply != nil {
				_, _ = conn.WriteTo(reply, from)
			}
		}
	}()
}

// answerDNS returns the reply to a query, or nil if it deserves none.
func (p *Proxy) answerDNS(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, Response: true, Authoritative: true,
		RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	question, err := parser.Question()
	switch {
	case err != nil:
		reply.RCode = dnsmessage.RCodeFormatError
	case header.OpCode != 0 || question.Class != dnsmessage.ClassINET:
		reply.RCode = dnsmessage.RCodeNotImplemented
	default:
		reply.Questions = []dnsmessage.Question{question}
		reply.Answers, reply.RCode = p.records(question)
	}
	packed, err := reply.Pack()
	if err != nil {
		return nil
	}
	return packed
}

// records gives each usable name one IPv4 address and nothing else. The proxy
// chooses the real family when it dials, so IPv6-only hosts work too.
func (p *Proxy) records(q dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	name := q.Name.String()
	if strings.HasSuffix(strings.ToLower(name), ".arpa.") {
		return nil, dnsmessage.RCodeNameError
	}
	if q.Type != dnsmessage.TypeA && q.Type != dnsmessage.TypeAAAA {
		return nil, dnsmessage.RCodeSuccess
	}
	addr, err := p.Lookup(strings.TrimSuffix(name, "."))
	switch {
	case errors.Is(err, errTooManyNames):
		return nil, dnsmessage.RCodeServerFailure
	case err != nil:
		return nil, dnsmessage.RCodeNameError
	case q.Type != dnsmessage.TypeA || !addr.Is4():
		return nil, dnsmessage.RCodeSuccess
	}
	return []dnsmessage.Resource{{
		Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: syntheticTTL},
		Body:   &dnsmessage.AResource{A: addr.As4()},
	}}, dnsmessage.RCodeSuccess
}
