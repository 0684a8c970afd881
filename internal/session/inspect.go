package session

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/inspect"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/site"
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
	if i := settled.Inspect; i.Terminate.Value &&
		(config.Secrets != nil || !i.Requests.Empty() || i.AllHosts.Value || i.ExtraCAs != nil || i.CACert.Value != "") {
		if err := r.prepareTLS(&config); err != nil {
			return proxy.Inspect{}, err
		}
	}
	in := inspect.New(config)
	return proxy.Inspect{Wants: in.Wants, Tunnel: in.Tunnel, Request: in.Request}, nil
}

// prepareTLS makes the run's authority, and has the command trust it.
func (r *Run) prepareTLS(config *inspect.Config) (err error) {
	settings := config.Policy.Inspect
	if cert := settings.CACert; cert.Value == "" {
		config.Authority, err = inspect.NewAuthority()
	} else if config.Authority, err = inspect.LoadAuthority(cert.Value, settings.CAKey.Value); err != nil {
		err = fmt.Errorf("%s: %s: %w", cert.Source, cert.Source.Key, err)
	}
	if err != nil {
		return err
	}
	files := &r.spec.Policy.Files
	if key := settings.CAKey; key.Value != "" { // whatever the settings say of files
		hidden := policy.PathRule{Base: fspath.Real(key.Value), Role: policy.RoleOwn, Final: true, Source: key.Source}
		files.DenyRead = append(slices.Clip(files.DenyRead), hidden)
	}
	trust, err := inspect.LoadTrust(settings.ExtraCAs, r.session.Site.Getenv, func(text string) { r.report.Notice(report.Escape(text)) })
	if err != nil {
		return err
	}
	config.Roots = trust.Roots()
	dir, err := r.makeTrustFolder()
	if err != nil {
		return fmt.Errorf("make a folder for the trusted certificates: %w", err)
	}
	env, err := trust.Write(dir, config.Authority, site.Site{Env: r.spec.Env}.Getenv)
	if err != nil {
		return fmt.Errorf("write the trusted certificates: %w", err)
	}
	r.spec.Env = engine.MergeEnv(r.spec.Env, env)
	rule := policy.PathRule{Base: dir, Role: policy.RolePrivate, Source: policy.Source{Key: "trusted certificates"}}
	files.AllowRead = append(slices.Clip(files.AllowRead), rule)
	files.DenyWrite = append(slices.Clip(files.DenyWrite), rule)
	return nil
}

const trustPrefix = "trust-"

// makeTrustFolder makes a folder beside the projects' temp folders, where no
// command can write. It is locked for as long as the run lasts.
func (r *Run) makeTrustFolder() (string, error) {
	parent := filepath.Dir(r.session.Site.Temp)
	sweepTrustFolders(parent)
	dir, err := os.MkdirTemp(parent, trustPrefix)
	if err != nil {
		return "", err
	}
	r.onClose(func() { os.RemoveAll(dir) })
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	r.onClose(func() { lock.Close() })
	_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) // where this fails, so does a sweep's
	return dir, nil
}

// sweepTrustFolders removes what killed runs have left. A new folder is spared,
// since it may be about to be locked.
func sweepTrustFolders(parent string) {
	entries, _ := os.ReadDir(parent) // they hold no secret, so failing is harmless
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), trustPrefix) {
			continue
		}
		dir, err := os.Open(filepath.Join(parent, entry.Name()))
		if err != nil {
			continue
		}
		if info, err := dir.Stat(); err == nil && time.Since(info.ModTime()) > time.Minute &&
			syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			os.RemoveAll(dir.Name())
		}
		dir.Close()
	}
}
