package session

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/seatbelt"
	"github.com/deadbolt-sandbox/deadbolt/internal/site"
)

func startEngine(spec engine.Spec) (engine.Process, error) { return seatbelt.Start(spec) }

func describeEngine(p *policy.Policy, _ site.Site) (engine.Info, error) { return seatbelt.Describe(p) }
