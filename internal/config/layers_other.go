//go:build !linux

package config

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

func overlayable([]string, project.Dirs, []policy.Mount) []policy.Layer { return nil }
