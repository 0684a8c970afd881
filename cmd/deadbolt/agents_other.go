//go:build !linux && !darwin

package main

import (
	"context"

	"github.com/deadbolt-sandbox/deadbolt/internal/explain/doctor"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// installedAgents finds none that can be launched, since there is no sandbox here.
func installedAgents(context.Context, sandbox.Options) []doctor.Agent { return []doctor.Agent{} }
