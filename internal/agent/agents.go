// Package agent lists the coding agents that deadbolt can launch.
package agent

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/claude"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/codex"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/copilot"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/gemini"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/opencode"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/pi"
)

// All returns them.
func All() []launch.Agent {
	return []launch.Agent{claude.Agent, codex.Agent, copilot.Agent, gemini.Agent, opencode.Agent, pi.Agent}
}
