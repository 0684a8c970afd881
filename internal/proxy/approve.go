package proxy

import (
	"context"
	"fmt"
	"net/netip"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// rules is the part of the policy that can be replaced while a command runs.
type rules struct {
	hosts  func() *policy.Hosts // indexed on first use: most commands never connect
	strict policy.Setting[bool]
	ranges []deniedRange

	publishes   bool
	isPublished func(port uint16) bool
}

// SetRules replaces the host lists, strictness and denied addresses for the
// connections made from now on. After an error the old rules stay.
func (p *Proxy) SetRules(n policy.Network) error {
	ranges, err := parseRanges(n.DeniedAddresses)
	if err != nil {
		return err
	}
	p.rules.Store(&rules{sync.OnceValue(func() *policy.Hosts { return policy.NewHosts(n) }), n.Strict, ranges, n.LocalBinding.Value, p.isPublished})
	return nil
}

func (p *Proxy) currentRules() *rules {
	if p.cfg.Refresh != nil {
		p.refresh.Lock()
		defer p.refresh.Unlock()
		if n, changed := p.cfg.Refresh(); changed {
			if err := p.SetRules(n); err != nil {
				p.notice("kept the earlier network rules: " + err.Error())
			}
			p.cutRefused()
		}
	}
	return p.rules.Load()
}

// deniedError is a refusal by the policy, as opposed to a failure.
type deniedError struct{ report.Denial }

func (e *deniedError) Error() string { return "blocked connection to " + e.Target + ": " + e.Rule }

func denied(t policy.Target, cause report.Cause, rule string, source policy.Source, remedy report.Remedy) *deniedError {
	return &deniedError{report.Denial{Kind: report.KindConnect, Cause: cause, Target: t.String(), Rule: rule, Source: source.String(), Remedy: remedy}}
}

func malformed(text string, err error) *deniedError {
	const longest = 300
	return &deniedError{report.Denial{
		Kind: report.KindConnect, Cause: report.CauseUnsupported, Target: text[:min(len(text), longest)], Rule: err.Error(), Source: policy.Source{}.String(),
	}}
}

func deniedByRule(t policy.Target, rule *policy.HostRule) *deniedError {
	text := "denied by deniedDomains " + rule.String()
	if rule.Reason != "" {
		return denied(t, report.CauseRule, text+": "+rule.Reason, rule.Source, report.Remedy{})
	}
	return denied(t, report.CauseRule, text, rule.Source, report.Advise("remove that rule"))
}

func allowHost(t policy.Target) report.Remedy { return report.Allow(report.GrantHost, t.String()) }

// judge applies the rules alone. It returns nil if they allow t, and otherwise
// the refusal and whether the user may overrule it.
func (r *rules) judge(t policy.Target) (refusal *deniedError, askable bool) {
	addr, literal := t.Addr()
	verdict := r.hosts().Decide(t)
	if verdict.Standing == policy.HostUnlisted && t.Loopback() && !literal {
		verdict = r.hosts().Decide(policy.Target{Host: policy.Localhost, Port: t.Port})
	}
	if verdict.Standing == policy.HostDenied {
		return deniedByRule(t, verdict.Rule), false
	}
	if verdict.Standing == policy.HostUnlisted && t.Loopback() {
		if isLocalhost(t) && r.isPublished(t.Port) {
			return nil, false
		}
		return denied(t, report.CauseUnlisted, "a port on the host that network.allowLocalPorts does not list", policy.Source{}, allowLocal(t)), false
	}
	if literal {
		if refusal := r.checkAddress(t, addr, nil); refusal != nil {
			return refusal, false
		}
	}
	switch {
	case verdict.Standing == policy.HostAllowed:
		return nil, false
	case r.strict.Value:
		return denied(t, report.CauseRule, "not an approved host, and the list is strict", r.strict.Source, report.Advise("add it to network.allowedDomains in that file")), false
	}
	grant := policy.Target{Host: t.Host}
	if literal {
		grant = t
	}
	return denied(t, report.CauseUnlisted, "not an approved host", policy.Source{}, allowHost(grant)), true
}

// isLocalhost tells what "localhost" means from the rest of 127.0.0.0/8.
func isLocalhost(t policy.Target) bool {
	addr, literal := t.Addr()
	return !literal && t.Loopback() || addr == loopback4() || addr == netip.IPv6Loopback()
}

func allowLocal(t policy.Target) report.Remedy {
	if isLocalhost(t) {
		t.Host = policy.Localhost
	}
	return allowHost(t)
}

// Explain says why the rules alone would refuse t, or returns nil if they allow
// it. With askable, a user who is there to be asked could still approve it.
func (p *Proxy) Explain(t policy.Target) (d *report.Denial, askable bool) {
	if refusal, askable := p.currentRules().judge(t); refusal != nil {
		return &refusal.Denial, askable
	}
	return nil, false
}

// decide returns nil if t may be used, after asking the user if need be.
func (p *Proxy) decide(t policy.Target) *deniedError {
	refusal, askable := p.currentRules().judge(t)
	if !askable || p.cfg.Ask == nil {
		return refusal
	}
	approved := p.questions.answer(p.running, t.Host, func() bool {
		// The rules may have settled it while earlier questions were open.
		_, askable := p.currentRules().judge(t)
		return askable && p.cfg.Ask(p.running, t)
	})
	if refusal, askable = p.currentRules().judge(t); askable && approved {
		return nil
	}
	return refusal
}

// approve normalises what a client asked for and decides on it.
func (p *Proxy) approve(hostport string) (policy.Target, error) {
	t, err := policy.ParseTarget(hostport)
	if err != nil {
		return t, p.refuse(malformed(hostport, err))
	}
	t = p.names.restore(t)
	return t, p.refuse(p.decide(t))
}

// refuse reports a refusal, if there is one, and returns it as an error.
func (p *Proxy) refuse(refusal *deniedError) error {
	if refusal == nil {
		return nil
	}
	p.deny(refusal.Denial)
	return refusal
}

// approveClaim checks the server name or Host header seen in a tunnel to t.
// One address often serves many sites, and this name picks among them.
func (p *Proxy) approveClaim(t policy.Target, what, claim string) error {
	named, err := policy.ParseTarget(claim)
	if err != nil {
		if named.Host, err = policy.ParseHost(claim); err != nil {
			return p.refuse(malformed(t.String(), fmt.Errorf("its %s is a %w", what, err)))
		}
	}
	named.Port = t.Port
	if named = p.names.restore(named); named == t {
		return nil
	}
	refusal := p.decide(named)
	if refusal == nil && p.inspects(named) {
		refusal = denied(named, report.CauseUnsupported, "its requests must be inspected", policy.Source{}, report.Advise("connect to it by its own name"))
	}
	if refusal != nil {
		refusal.Rule += fmt.Sprintf(", given as the %s in a tunnel to %s", what, t)
	}
	return p.refuse(refusal)
}

// questions remembers the user's answers for the run, by host.
type questions struct {
	turn chan struct{} // held while one is open

	mu     sync.Mutex
	byHost map[string]*question
}

type question struct {
	answered chan struct{}
	approved bool
}

// answer calls ask for the first caller that names host, once it is its turn.
// Later callers share the result.
func (qs *questions) answer(ctx context.Context, host string, ask func() bool) bool {
	qs.mu.Lock()
	q, shared := qs.byHost[host]
	if !shared {
		if qs.byHost == nil {
			qs.byHost = map[string]*question{}
		}
		q = &question{answered: make(chan struct{})}
		qs.byHost[host] = q
	}
	qs.mu.Unlock()
	if !shared {
		select {
		case qs.turn <- struct{}{}:
			q.approved = ctx.Err() == nil && ask()
			<-qs.turn
		case <-ctx.Done():
		}
		close(q.answered)
	}
	<-q.answered
	return q.approved
}
