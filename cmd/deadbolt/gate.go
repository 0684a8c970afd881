package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt"
)

func init() { commands = append(commands, newGateCommand) }

func newGateCommand() *cobra.Command {
	var flags runFlags
	var script string
	var escape, dryRun, asJSON bool
	cmd := &cobra.Command{
		Use:   "gate [flags] -c SCRIPT",
		Short: "Check an agent's command against the permission rules, then run it",
		Long: `Check an agent's shell command against the permission rules, ask on the terminal
if they say so, and run it: in the sandbox, unless it is excluded or the user
lets it out. A refusal, or a question with nobody to ask, gives status 126.`,
		Example: `  deadbolt gate -c 'npm test'
  deadbolt gate --dry-run --json -c 'git push'`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case !cmd.Flags().Changed("command") || len(args) > 0:
				return errors.New("gate needs the whole command as one argument: deadbolt gate -c 'SCRIPT'")
			case asJSON && !dryRun:
				return errors.New("--json needs --dry-run; use --report for the denials of a run")
			}
			c := deadbolt.Gate(cmd.Context(), script)
			c.Dir, c.DangerouslyDisableSandbox = ".", escape
			if dryRun {
				c.Config = flags.Config
				return printDecision(cmd, c, asJSON)
			}
			finish, err := flags.attach(c)
			if err != nil {
				return err
			}
			return finish(c.Run())
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVarP(&script, "command", "c", "", "the `SCRIPT` to run with bash, or with sh where there is no bash")
	cmd.Flags().StringVar(&flags.Project, "project", "", "the project is `DIR`, wherever the command starts")
	cmd.Flags().BoolVar(&escape, "dangerously-disable-sandbox", false, "ask the user to run it outside the sandbox")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the decision and run nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the decision as JSON")
	return cmd
}

func printDecision(cmd *cobra.Command, c *deadbolt.Cmd, asJSON bool) error {
	d, err := c.Decide()
	if err != nil {
		return err
	}
	if !asJSON {
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", d.Action, d.Reason)
		return err
	}
	out := json.NewEncoder(cmd.OutOrStdout())
	out.SetEscapeHTML(false)
	return out.Encode(d)
}
