package config

import (
	"path/filepath"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Agent is what a launcher adds to the rules for the agent that it runs. Paths are
// absolute.
type Agent struct {
	// ReadOnly is closed to writes even inside a writable folder.
	ReadOnly []string

	// Hide holds a login.
	Hide []string

	// Write is open although it is protected, or a credential store. The last name
	// may be a pattern. Read is the same for reading.
	Write, Read []string

	// Socket is the launcher's. Its folder becomes readable.
	Socket string
}

func addAgent(p *policy.Policy, a Agent) {
	f := &p.Files
	for _, path := range a.ReadOnly {
		f.Protect = append(f.Protect, policy.PathRule{Base: fspath.Real(path), Role: policy.RoleOwn, Source: policy.Source{Key: "the agent's own files"}})
	}
	for _, path := range a.Hide {
		rule := agentRule(path)
		rule.Role = policy.RoleCredential
		f.DenyRead = append(f.DenyRead, rule)
	}
	for _, path := range a.Read {
		f.AllowRead = append(f.AllowRead, agentRule(fspath.Real(path)))
	}
	for _, path := range a.Write {
		rule := agentRule(path)
		f.AllowWrite = append(f.AllowWrite, rule)
		if rule.Glob != "" { // only an exact grant lifts a protection by itself
			f.Unprotect = append(f.Unprotect, rule)
		}
		if login, family := strings.CutSuffix(path, "*"); family && !strings.Contains(filepath.Base(login), "*") {
			f.AllowRead = append(f.AllowRead, agentRule(login)) // or reveals a store
		}
	}
	if a.Socket != "" {
		// The agent must not run or obey what its commands have put in the layers.
		p.Engine.NoLayers.Value = true
		socket := policy.PathRule{Base: fspath.Real(a.Socket), Source: policy.Source{Key: "the launcher"}}
		p.Network.UnixSockets = append(p.Network.UnixSockets, socket)
		f.AllowRead = append(f.AllowRead, policy.PathRule{Base: policy.Parent(socket.Base), Role: policy.RolePrivate, Source: socket.Source})
	}
}

// agentRule follows no link at the last name, which the agent could have aimed at
// anything in an earlier run.
func agentRule(path string) policy.PathRule {
	dir, name := fspath.Real(filepath.Dir(path)), filepath.Base(path)
	source := policy.Source{Key: "the agent's own state"}
	if strings.Contains(name, "*") {
		return policy.PathRule{Base: dir, Glob: name, Source: source}
	}
	return policy.PathRule{Base: filepath.Join(dir, name), Source: source}
}
