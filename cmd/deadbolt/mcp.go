package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/mcp"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/threads"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

func init() { commands = append(commands, newMCPCommand) }

func newMCPCommand() *cobra.Command {
	var flags policyFlags
	var project string
	cmd := &cobra.Command{
		Use:   "mcp [flags]",
		Short: "Serve a sandboxed shell tool to an MCP client",
		Long: `Serve the tool "shell" over standard input and output. Each command passes the
permission rules as with "deadbolt gate", and questions go to the client's user.`,
		Example:               `  claude mcp add deadbolt -- deadbolt mcp`,
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A command may use up the user's processes, and the server has to outlive it.
			const running, blocked = 4, 16
			if err := threads.Reserve(running, blocked); err != nil {
				return err
			}
			// Commands outside the sandbox would outlive a sudden death.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			// Caught, it turns a write to a vanished client into an error.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			return mcp.Serve(ctx, sandbox.Options{Project: project, Flags: flags.settings()}, version(), mcp.Lines(os.Stdin, os.Stdout))
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&project, "project", "", "work in `DIR`, for clients that start servers elsewhere")
	return cmd
}
