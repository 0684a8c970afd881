//go:build linux || darwin

package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent"
	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func init() {
	for _, a := range agent.All() {
		commands = append(commands, func() *cobra.Command { return newAgentCommand(a) })
	}
	commands = append(commands, newConfineCommand)
}

func newAgentCommand(a launch.Agent) *cobra.Command {
	return &cobra.Command{
		Use:   a.Name + " [ARG...]",
		Short: "Start " + a.Title + " with its commands in the sandbox",
		Long: "Start your " + a.Title + ` with its shell commands in one lasting sandbox.
What the sandbox holds runs without a prompt, and what would leave it needs your
approval. The working directory is the project. None of your files is changed.

All arguments go to ` + a.Title + `, --help too.`,
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			exit, err := launch.Run(cmd.Context(), a, args)
			if err != nil {
				return err
			}
			return exitStatus(exit)
		},
	}
}

func newConfineCommand() *cobra.Command {
	var flags policyFlags
	var names []string
	for _, a := range agent.All() {
		names = append(names, a.Name)
	}
	choice := strings.Join(names, ", ")
	cmd := &cobra.Command{
		Use:   "confine [flags] AGENT [ARG...]",
		Short: "Start an agent with its own process in a sandbox too",
		Long: `Start an agent as its own launcher does, and also confine its process, with its
file tools, hooks, plugins and MCP servers. It can write the project and its own
state but not its configuration, read its own login and no other, and reach its
model and the approved hosts. What needs approval to leave the sandbox is refused.

The flags add to the rules for the agent's process, and not for its commands.
AGENT is one of ` + choice + ".",
		Example: `  deadbolt confine claude
  deadbolt confine --allow-host api.mistral.ai --env MISTRAL_API_KEY opencode`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("confine needs an agent: " + choice)
			}
			for _, a := range agent.All() {
				if a.Name != args[0] {
					continue
				}
				exit, err := launch.Confine(cmd.Context(), a, args[1:], flags.settings())
				if err != nil {
					return err
				}
				return exitStatus(exit)
			}
			return fmt.Errorf("%s is not one of %s; any other program can be confined with deadbolt run", report.Quote(args[0]), choice)
		},
	}
	flags.register(cmd)
	cmd.Flags().SetInterspersed(false)
	return cmd
}

var installedAgents = agent.Installed
