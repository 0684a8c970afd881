package session

import (
	"context"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy"
)

// prepareNetwork makes the run's proxy.
func (r *Run) prepareNetwork(inspect proxy.Inspect) error {
	config := proxy.Config{
		Network: r.spec.Policy.Network, Env: r.session.Site.Env,
		Deny: r.report.Add, Notice: r.report.Notice, Inspect: inspect,
	}
	if r.canAsk() {
		config.Ask = func(ctx context.Context, t policy.Target) bool { return r.ask(ctx, Question{Target: t}) }
	}
	p, err := proxy.New(config)
	if err != nil {
		return err
	}
	r.proxy, r.spec.Network = p, p
	r.onClose(func() { p.Close() })
	return nil
}
