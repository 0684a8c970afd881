// Package explain explains a project's policy to its user: all of it for
// `deadbolt status`, and one path or host for `deadbolt why`. The JSON form of
// its types is public.
package explain

import (
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/inspect"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// version is the format of Status and Answers as JSON.
const version = 1

// Explainer answers questions about one project.
type Explainer struct {
	session   *sandbox.Project
	engine    engine.Info
	engineErr error // why no engine works
	paths     *policy.Judge
	proxy     *proxy.Proxy // never served
	links     fspath.Resolver
	enforced  map[policy.PathRule]bool // by identity
}

// New tries the engine. It fails as a run would, if the network or credential
// rules cannot be enforced.
func New(s *sandbox.Project) (*Explainer, error) {
	a := &Explainer{session: s, enforced: map[policy.PathRule]bool{}}
	can := policy.Guarded() // with no engine, say what the rules mean
	if a.engine, a.engineErr = s.Describe(); a.engineErr == nil {
		can = a.engine.Abilities
	}
	a.paths = s.Judge(can)
	files := s.Policy.Files
	for _, r := range slices.Concat(files.AllowWrite, files.AllowRead, files.DenyWrite, files.DenyRead, s.Policy.Network.UnixSockets) {
		a.enforced[identity(r)] = true
	}
	if s.Policy.Inspects() {
		if _, err := inspect.Settle(s.Policy); err != nil {
			return nil, err
		}
		if err := s.CheckLoopbackRules(); err != nil {
			return nil, err
		}
	}
	var err error
	a.proxy, err = proxy.New(proxy.Config{Network: s.Policy.Network, Env: s.Dirs.Env})
	return a, err
}

// Replaceable reports whether a link lies in a folder that commands may write.
// With everything writable, no link can lead a grant further.
func (a *Explainer) Replaceable(link string) bool {
	return a.paths.Granted(policy.Parent(link)) && !a.paths.Granted("/")
}

// enforces reports whether a rule of the settings is in the complete policy.
func (a *Explainer) enforces(r policy.PathRule) bool { return a.enforced[identity(a.resolved(r))] }

func identity(r policy.PathRule) policy.PathRule {
	return policy.PathRule{Base: r.Base, Glob: r.Glob, Source: r.Source}
}

func (a *Explainer) resolved(r policy.PathRule) policy.PathRule {
	if r.Base[0] == '/' { // an abstract socket has no path
		r.Base, _ = a.links.Resolve(r.Base)
	}
	return r
}
