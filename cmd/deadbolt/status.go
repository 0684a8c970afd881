package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/explain"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

func init() { commands = append(commands, newStatusCommand) }

// explainFlags are the flags of the commands that explain the policy.
type explainFlags struct {
	policyFlags
	json bool
}

func (f *explainFlags) register(cmd *cobra.Command) {
	f.policyFlags.register(cmd)
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON")
}

func (f *explainFlags) load() (*sandbox.Project, *explain.Explainer, error) {
	s, err := sandbox.Load(sandbox.Options{Flags: f.settings()})
	if err != nil {
		return nil, nil, err
	}
	a, err := explain.New(s)
	return s, a, err
}

func (f *explainFlags) print(reply interface{ Text() string }) error {
	if !f.json {
		_, err := fmt.Print(reply.Text())
		return err
	}
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	out.SetIndent("", "  ")
	return out.Encode(reply)
}

func newStatusCommand() *cobra.Command {
	var flags explainFlags
	var all bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what is enforced here, and which file said so",
		Long: `Show the engine, the built-in rules, and every rule of the settings with its file
and line. Rules that are untrusted, overridden, ignored or match nothing are
marked. With the flags of "deadbolt run", it shows what that run would get.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, a, err := flags.load()
			if err != nil {
				return err
			}
			report := a.Status()
			report.Expand = all
			return flags.print(report)
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list every path of the built-in rules")
	return cmd
}
