package sandbox

import (
	"context"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy"
)

// prepareNetwork makes the run's proxy.
func (r *Run) prepareNetwork(inspect proxy.Inspect) error {
	config := proxy.Config{
		Network: r.hostRules(r.spec.Policy.Network), Env: r.session.Site.Env, CommandEnv: r.spec.Env,
		Deny: r.report.Add, Notice: r.report.Notice, Inspect: inspect,
		Published: filepath.Join(r.session.Site.State, "ports", r.session.Site.ID()),
	}
	if r.canAsk() {
		config.Ask = func(ctx context.Context, t policy.Target) bool { return r.ask(ctx, Question{Target: t}) }
	}
	if !r.spec.Policy.SRT {
		config.Refresh = r.followChoices()
	}
	p, err := proxy.New(config)
	if err != nil {
		return err
	}
	r.proxy, r.spec.Network, r.spec.Router = p, p, p
	r.onClose(func() { p.Close() })
	return nil
}

// SetHostRules replaces the host lists for the connections made from now on.
func (r *Run) SetHostRules(n policy.Network) error { return r.proxy.SetRules(r.hostRules(n)) }

// hostRules returns n as the proxy is to apply it. srt leaves the choice of
// hosts to a proxy of the user's own, if the run started with one.
func (r *Run) hostRules(n policy.Network) policy.Network {
	if own := r.spec.Policy.Network.HTTPProxyPort; r.spec.Policy.SRT && own.Value != 0 {
		n.Allow = append(slices.Clip(n.Allow), policy.HostRule{Pattern: "*", Source: own.Source})
	}
	return n
}

// followChoices returns the proxy's Refresh, by which `deadbolt allow host` and
// `revoke` in another terminal reach a running command. Reading the choices at
// each connection costs a command without any nothing, and needs no watcher.
func (r *Run) followChoices() func() (policy.Network, bool) {
	first := r.session.Settings
	current := first
	return func() (policy.Network, bool) {
		next, err := current.Reload()
		if err != nil {
			r.report.Notice("kept the earlier host rules: " + err.Error())
			return policy.Network{}, false
		}
		if next == current {
			return policy.Network{}, false
		}
		current = next
		// Newly trusted settings may grant a host only together with rules for its requests.
		if !reflect.DeepEqual(next.Policy.Inspect, first.Policy.Inspect) {
			r.report.Notice("kept the earlier host rules: new request rules need a new run")
			return policy.Network{}, false
		}
		return next.Policy.Network, true
	}
}
