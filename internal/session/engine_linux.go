package session

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/host"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/site"
)

func startEngine(spec engine.Spec) (engine.Process, error) { return host.Start(spec) }

func describeEngine(p *policy.Policy, s site.Site) (engine.Info, error) { return host.Describe(p, s) }
