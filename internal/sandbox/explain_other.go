//go:build !linux

package sandbox

import "github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"

// explainPlatform has nothing to add where the engine reports every denial.
func explainPlatform(*Run, engine.Exit, []string) {}
