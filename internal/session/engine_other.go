//go:build !linux && !darwin

package session

import (
	"runtime"

	"github.com/deadbolt-sandbox/deadbolt/internal/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/site"
)

func unsupported() error {
	return &engine.UnavailableError{Cause: "deadbolt has no engine for " + runtime.GOOS, Fix: "use Linux, WSL2 or macOS"}
}

func startEngine(engine.Spec) (engine.Process, error) { return nil, unsupported() }

func describeEngine(*policy.Policy, site.Site) (engine.Info, error) {
	return engine.Info{}, unsupported()
}
