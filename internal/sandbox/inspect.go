package sandbox

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/inspect"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// prepareInspection masks this run's credentials, and returns what looks inside
// its connections.
func (r *Run) prepareInspection() (proxy.Inspect, error) {
	if !r.spec.Policy.Inspects() {
		return proxy.Inspect{}, nil
	}
	settled, err := inspect.Settle(r.spec.Policy)
	if err != nil {
		return proxy.Inspect{}, err
	}
	if err := r.session.CheckLoopbackRules(); err != nil {
		return proxy.Inspect{}, err
	}
	config := inspect.Config{
		Policy: settled, Deny: r.report.Add, Notice: r.report.Notice,
		Pass: func(client, server net.Conn, t policy.Target) { r.proxy.Pass(client, server, t) },
	}
	if r.canAsk() {
		config.Ask = func(ctx context.Context, q inspect.Question) bool { return r.ask(ctx, Question(q)) }
	}
	if config.Secrets, err = r.maskCredentials(&settled.Credentials); err != nil {
		return proxy.Inspect{}, err
	}
	i := settled.Inspect
	hasUse := config.Secrets != nil || !i.Requests.Empty() || i.AllHosts.Value || i.ExtraCAs != nil || i.CACert.Value != ""
	if i.Terminate.Value && hasUse && len(r.command.Args) > 0 {
		if err := r.prepareTLS(&config); err != nil {
			return proxy.Inspect{}, err
		}
	}
	r.prepared.Certificates = r.keyring.trustFolders()
	in := inspect.New(config)
	return proxy.Inspect{Wants: in.Wants, Tunnel: in.Tunnel, Request: in.Request}, nil
}

// CheckLoopbackRules refuses request rules for a port of this machine where the
// engine lets commands connect to it past the proxy.
func (s *Project) CheckLoopbackRules() error {
	p := s.Policy
	rule := p.LoopbackRequestRule(runtime.GOOS == "darwin" && p.Network.LocalBinding.Value)
	if rule == nil {
		return nil
	}
	info, err := s.Describe()
	if err != nil || !withoutNamespaces(info) {
		return err
	}
	return fmt.Errorf(`%s: %s: %q cannot be enforced on localhost, which the %s engine reaches without the proxy: drop the rule, or give it "unless": ["localhost"]`,
		rule.Source, rule.Source.Key, rule.Place, info.Name)
}

func withoutNamespaces(info engine.Info) bool {
	return info.Name == "landlock" || info.Name == "seatbelt"
}

// prepareTLS finds the sandbox's authority, and has the command trust it.
func (r *Run) prepareTLS(config *inspect.Config) (err error) {
	settings := config.Policy.Inspect
	if cert := settings.CACert; cert.Value == "" {
		config.Authority, err = r.keyring.authority()
	} else if config.Authority, err = inspect.LoadAuthority(cert.Value, settings.CAKey.Value); err != nil {
		err = fmt.Errorf("%s: %s: %w", cert.Source, cert.Source.Key, err)
	}
	if err != nil {
		return err
	}
	trust, err := inspect.LoadTrust(settings.ExtraCAs, r.session.Dirs.Getenv, func(text string) { r.report.Notice(report.Escape(text)) })
	if err != nil {
		return err
	}
	config.Roots = trust.Roots()
	dir, err := r.keyring.newTrustFolder(r.session.Dirs)
	if err != nil {
		return fmt.Errorf("make a folder for the trusted certificates: %w", err)
	}
	r.onClose(func() { os.RemoveAll(dir) })
	env, err := trust.Write(dir, config.Authority, project.Dirs{Env: r.spec.Env}.Getenv)
	if err != nil {
		return fmt.Errorf("write the trusted certificates: %w", err)
	}
	r.spec.Env = engine.MergeEnv(r.spec.Env, env)
	return nil
}
