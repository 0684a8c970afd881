package main

import "github.com/spf13/cobra"

func init() { commands = append(commands, newClaudeCommand) }

func newClaudeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "claude [ARG...]",
		Short: "Start Claude Code with its commands in the sandbox",
		Long: `Start your Claude Code with its shell commands in the sandbox. What the sandbox
holds runs without a prompt, and what would leave it asks. The working directory
is the project. None of your files is changed.

All arguments go to Claude Code, --help too. There, /deadbolt shows the mode and
what is enforced.`,
		Example: `  deadbolt claude
  deadbolt claude -p 'fix the failing test'`,
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE:                  runClaude,
	}
}
