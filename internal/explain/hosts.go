package explain

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Connect answers for a connection. Port zero asks about any port.
func (a *Explainer) Connect(t policy.Target) Answer {
	denial, askable := a.proxy.Explain(t)
	if denial != nil {
		answer := blocked(*denial)
		if askable {
			answer.Decision = Asked
		}
		return answer
	}
	rule := policy.NewHosts(a.session.Policy.Network).Decide(t).Rule
	if rule == nil {
		return allowed(report.KindConnect, t.String(), "no rule refuses it", policy.Source{})
	}
	return allowed(report.KindConnect, t.String(), rule.Source.Key+" "+rule.String(), rule.Source)
}

func (a *Explainer) url(text string) ([]Answer, error) {
	u, err := url.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a URL", text)
	}
	host, err := policy.ParseHostRule(u.Host)
	if err != nil {
		return nil, err
	}
	t := policy.Target{Host: host.Pattern, Port: host.Port}
	if t.Port == 0 {
		t.Port = map[string]uint16{"http": 80, "ws": 80, "https": 443, "wss": 443, "ssh": 22, "git": 9418}[u.Scheme]
	}
	return slices.Concat([]Answer{a.Connect(t)}, a.requests(t, u.EscapedPath())), nil
}

// requests answers for reading and writing at path, where request rules name t.
func (a *Explainer) requests(t policy.Target, path string) []Answer {
	if t.Port == 0 {
		t.Port = 443
	}
	rules := a.session.Policy.Inspect.Requests.On(t)
	denial, askable := a.proxy.Explain(t)
	if hostRefused := denial != nil && !askable; rules.Empty() || hostRefused {
		return nil
	}
	if path == "" {
		path = "/"
	}
	return []Answer{
		a.request("GET "+t.String()+path, rules.Decide(false, path)),
		a.request("POST "+t.String()+path, rules.Decide(true, path)),
	}
}

func (a *Explainer) request(target string, v policy.RequestVerdict) Answer {
	answer := allowed(report.KindRequest, target, "no request rule covers it", policy.Source{})
	if v.Rule != nil {
		answer.Rule, answer.Source = v.Rule.Source.Key+" "+v.Rule.Place.String(), v.Rule.Source.String()
	}
	switch v.Action {
	case policy.RequestDenied:
		answer.Decision = Blocked
	case policy.RequestAmbiguous:
		answer.Decision, answer.Rule = Blocked, "servers could read the path in two ways"
	case policy.RequestUnlisted:
		answer.Rule = "not covered by " + answer.Rule
		fallthrough
	case policy.RequestAsked:
		if answer.Decision = Asked; a.session.Policy.Network.Strict.Value {
			answer.Decision = Blocked
		}
	}
	return answer
}
