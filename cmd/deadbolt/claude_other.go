//go:build !unix

package main

import (
	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

func runClaude(*cobra.Command, []string) error {
	return &engine.UnavailableError{Cause: "deadbolt runs on Linux and macOS", Fix: "on Windows, use WSL2"}
}
