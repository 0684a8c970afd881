// Package agent lists the coding agents that deadbolt can launch.
package agent

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/claude"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
)

// All returns them.
func All() []launch.Agent {
	return []launch.Agent{claude.Agent}
}
