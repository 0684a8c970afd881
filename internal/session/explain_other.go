//go:build !linux

package session

import "github.com/deadbolt-sandbox/deadbolt/internal/engine"

// explainPlatform has nothing to add where the engine reports every denial.
func explainPlatform(*Run, engine.Exit, []string) {}
