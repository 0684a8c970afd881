package sandbox

import (
	"context"
	"crypto/x509"
	"path/filepath"
	"reflect"
	"slices"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/inspect"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// prepareNetwork makes the run's proxy.
func (r *Run) prepareNetwork(inspect proxy.Inspect) error {
	config := proxy.Config{
		Network: r.forProxy(r.spec.Policy.Network), Env: r.session.Dirs.Env, CommandEnv: r.spec.Env,
		Deny: r.report.Add, Notice: r.report.Notice, Inspect: inspect, Names: r.names, Roots: r.serverRoots,
		Published: filepath.Join(r.session.Dirs.State, "ports", r.session.Dirs.ID()),
	}
	if r.canAsk() {
		config.Ask = func(ctx context.Context, t policy.Target) bool { return r.ask(ctx, Question{Target: t}) }
	}
	if !r.spec.Policy.SRT {
		r.hosts = newHostRules(r.session.Settings, r.report.Notice)
		config.Refresh = func() (policy.Network, bool) {
			n, changed := r.hosts.refresh()
			if changed {
				r.holder.expose()
			}
			return n, changed
		}
	}
	p, err := proxy.New(config)
	if err != nil {
		return err
	}
	r.proxy, r.spec.Network, r.spec.Router = p, p, p
	r.spec.Names = p.ApprovedNames()
	r.onClose(func() { p.Close() })
	return nil
}

// serverRoots returns what inspection would verify a server against. If the extra
// ones cannot be read, that is nothing.
func (r *Run) serverRoots() *x509.CertPool {
	trust, err := inspect.LoadTrust(r.spec.Policy.Inspect.ExtraCAs, r.session.Dirs.Getenv, func(string) {})
	if err != nil {
		r.report.Notice(report.Escape(err.Error()))
		return x509.NewCertPool()
	}
	return trust.Roots()()
}

// SetHostRules replaces the host lists for the connections made from now on.
func (r *Run) SetHostRules(n policy.Network) error {
	r.holder.expose()
	return r.proxy.SetRules(r.forProxy(n))
}

// forProxy returns n as the proxy is to apply it. srt leaves the choice of
// hosts to a proxy of the user's own, if the run started with one.
func (r *Run) forProxy(n policy.Network) policy.Network {
	if own := r.spec.Policy.Network.HTTPProxyPort; r.spec.Policy.SRT && own.Value != 0 {
		n.Allow = append(slices.Clip(n.Allow), policy.HostRule{Pattern: "*", Source: own.Source})
	}
	return n
}

// hostRules is how `deadbolt allow host` and `revoke` in another terminal reach a
// running command. Reading the choices at each connection costs a command without
// any nothing, and needs no watcher.
type hostRules struct {
	notice func(string)

	mu      sync.Mutex
	current *settings.Result
	applied policy.Network
}

func newHostRules(loaded *settings.Result, notice func(string)) *hostRules {
	return &hostRules{notice: notice, current: loaded, applied: loaded.Policy.Network}
}

// follow takes settings whose files have been read again, and reports whether their
// hosts differ.
func (h *hostRules) follow(loaded *settings.Result) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.current = loaded
	return !reflect.DeepEqual(loaded.Policy.Network, h.applied)
}

func (h *hostRules) publishes() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.current.Policy.Network.LocalBinding.Value
}

// refresh is the proxy's Refresh.
func (h *hostRules) refresh() (policy.Network, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next, err := h.current.Reload()
	switch {
	case err != nil:
		h.notice("kept the earlier host rules: " + err.Error())
	case next != h.current && !policy.SameRules(next.Policy.Inspect, h.current.Policy.Inspect):
		// Newly trusted settings may grant a host only together with rules for its requests.
		h.notice("kept the earlier host rules: new request rules need a new run")
	default:
		h.current = next
	}
	changed := !reflect.DeepEqual(h.current.Policy.Network, h.applied)
	h.applied = h.current.Policy.Network
	return h.applied, changed
}
