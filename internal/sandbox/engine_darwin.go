package sandbox

import (
	"net"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos"
)

func startEngine(spec engine.Spec) (engine.Process, error) { return macos.Start(spec) }

func describeEngine(p *policy.Policy, _ project.Dirs) (engine.Info, error) { return macos.Describe(p) }

func openEngine(func(net.PacketConn)) engine.Sandbox { return macos.Open() }
