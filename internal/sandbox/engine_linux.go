package sandbox

import (
	"net"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux"
)

func startEngine(spec engine.Spec) (engine.Process, error) { return linux.Start(spec) }

func describeEngine(p *policy.Policy, s project.Dirs) (engine.Info, error) {
	return linux.Describe(p, s)
}

func openEngine(serveDNS func(net.PacketConn)) engine.Sandbox { return linux.Open(serveDNS) }
