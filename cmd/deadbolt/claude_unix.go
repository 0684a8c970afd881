//go:build unix

package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/claude"
)

// exitHookBlocks is the status with which a hook stops Claude Code's tool call.
const exitHookBlocks = 2

func init() {
	links[claude.ShellLink] = runClaudeShell
	links[claude.HookLink] = runClaudeHook
}

func runClaude(cmd *cobra.Command, args []string) error {
	exit, err := claude.Launch(cmd.Context(), args)
	if err != nil {
		return err
	}
	return exitStatus(exit)
}

func runClaudeShell(args []string) error {
	exit, err := claude.Shell(context.Background(), args)
	if err != nil {
		return err
	}
	return exitStatus(exit)
}

func runClaudeHook(args []string) error {
	if err := claude.Hook(context.Background(), args[0], os.Environ(), os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "deadbolt:", err)
		return status(exitHookBlocks)
	}
	return nil
}
