//go:build !linux && !darwin

package sandbox

import (
	"net"
	"runtime"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

func unsupported() error {
	return &engine.UnavailableError{Cause: "deadbolt has no engine for " + runtime.GOOS, Fix: "use Linux, WSL2 or macOS"}
}

func startEngine(engine.Spec) (engine.Process, error) { return nil, unsupported() }

func describeEngine(*policy.Policy, project.Dirs) (engine.Info, error) {
	return engine.Info{}, unsupported()
}

func openEngine(func(net.PacketConn)) engine.Sandbox { return noSandbox{} }

// noSandbox refuses every command.
type noSandbox struct{}

func (noSandbox) Exec(spec engine.Spec) (engine.Process, error) { return startEngine(spec) }
func (noSandbox) Update(engine.Spec) error                      { return unsupported() }
func (noSandbox) Processes() []engine.Running                   { return nil }
func (noSandbox) Close()                                        {}
