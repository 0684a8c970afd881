// Package inspect looks inside connections to approved hosts: it ends their
// TLS, applies the request rules, puts real credentials into requests and
// takes them out of responses.
package inspect

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/mask"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Config is what an Inspector works with. Its functions may be called at once
// from several goroutines.
type Config struct {
	Policy  *policy.Policy // the result of Settle
	Secrets []mask.Secret

	// Authority and Roots are needed if the policy terminates TLS.
	Authority *Authority
	Roots     func() *x509.CertPool

	Ask    func(context.Context, Question) bool // nil if there is nobody to ask
	Deny   func(report.Denial)
	Notice func(string)

	// Pass relays a connection that is not to be read, until it ends.
	Pass func(client, server net.Conn, t policy.Target)
}

// Question is what a rule wants the user to decide.
type Question struct {
	Target  policy.Target
	Request string // "POST https://host/path", or "anything to host:port"
	Reason  string
}

// Dial connects to the target that the proxy approved.
type Dial = func(context.Context) (net.Conn, error)

// Inspector serves the connections of one run.
type Inspector struct {
	Config
	aws       []awsCredential
	swaps     []mask.Pair // from each form of each secret to its stand-in
	concealer *mask.Replacer
	sessions  tls.ClientSessionCache
	answers   answers
	noticed   sync.Map // the notices given so far
}

// New makes an inspector.
func New(c Config) *Inspector {
	swaps := mask.Concealing(c.Secrets)
	return &Inspector{
		Config:    c,
		aws:       pairAWS(c.Policy.Credentials, c.Secrets),
		swaps:     swaps,
		concealer: mask.NewConcealer(swaps),
		sessions:  tls.NewLRUClientSessionCache(0),
		answers:   answers{turn: make(chan struct{}, 1)},
	}
}

// Wants reports whether connections to t must go through Tunnel or Request.
func (in *Inspector) Wants(t policy.Target) bool {
	h := in.host(t)
	hasRules, withAllHosts := len(h.rules.Ask)+len(h.rules.Deny) > 0, in.Policy.Inspect.AllHosts.Value && h.terminates
	return h.reading != nil || h.entrusted || hasRules || withAllHosts
}

// host is the part of the configuration that bears on one destination.
type host struct {
	*Inspector
	target     policy.Target
	rules      policy.RequestRules
	reading    *policy.RequestRule // a rule that has to see each request
	entrusted  bool                // it may be sent a secret, and so may send one back
	terminates bool
}

func (in *Inspector) host(t policy.Target) *host {
	settings := &in.Policy.Inspect
	h := &host{Inspector: in, target: t, rules: settings.Requests.On(t)}
	h.reading = h.rules.Reading()
	h.terminates = settings.Terminate.Value && settings.Excluding(t) == nil
	for _, s := range in.Secrets {
		// On any port: another may serve the same content.
		for _, rule := range s.Mask.Hosts {
			h.entrusted = h.entrusted || rule.Meets(policy.HostRule{Pattern: t.Host})
		}
	}
	return h
}

// isNamed reports whether a server name or the name in a Host header is the target's.
func (h *host) isNamed(name string) bool {
	name, err := policy.ParseHost(name)
	return err == nil && policy.HostRule{Pattern: name}.Includes(policy.HostRule{Pattern: h.target.Host})
}

func (in *Inspector) noticeOnce(text string) {
	if _, repeated := in.noticed.LoadOrStore(text, true); !repeated {
		in.Notice(report.Escape(text))
	}
}
