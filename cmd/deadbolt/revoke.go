package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/explain/allow"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func init() { commands = append(commands, newRevokeCommand) }

func newRevokeCommand() *cobra.Command {
	var global bool
	cmd := &cobra.Command{
		Use:   "revoke KIND [TARGET...] | trust | all",
		Short: "Forget a grant, or the trust in this project's settings",
		Long: `Forget what "deadbolt allow" or an "always" answer remembered for this project
and its repository. The kinds are those of "deadbolt allow".
"trust" withdraws the trust in its settings, and "all" does both for everything.
A running sandbox loses a host at its next connection, and keeps its paths.
A session ends the connections and processes that had the grant.`,
		Example: `  deadbolt revoke host github.com
  deadbolt revoke --global listen
  deadbolt revoke trust`,
		ValidArgsFunction: completeGrant("trust", "all"),
		RunE:              func(_ *cobra.Command, args []string) error { return revoke(args, global) },
	}
	cmd.Flags().BoolVar(&global, "global", false, "forget what was allowed for every project")
	return cmd
}

// revoke does not need the settings, so that it works while they are broken.
func revoke(args []string, global bool) error {
	s, err := findDirsToChange()
	if err != nil {
		return err
	}
	var grants []allow.Stored
	switch {
	case len(args) == 0:
		err = errors.New("revoke needs a kind of grant and what to revoke, or else trust or all")
	case len(args) == 1 && (args[0] == "trust" || args[0] == "all"):
		if grants, err = allow.Forget(s, args[0] == "all", global); err == nil && !global {
			fmt.Println("revoked the trust in the settings of", report.Escape(s.Project))
		}
	default:
		var typed []allow.Grant
		if typed, err = (allow.Parser{Dirs: s, Out: os.Stdout}).Parse(args); err == nil {
			grants, err = allow.Remove(s, typed, global)
		}
	}
	if err != nil {
		return err
	}
	for _, g := range grants {
		fmt.Printf("revoked %s in %s\n", g, g.In)
	}
	for _, line := range allow.StillAllowed(s, grants) {
		fmt.Fprintln(os.Stderr, "deadbolt: "+report.Escape(line))
	}
	return nil
}
