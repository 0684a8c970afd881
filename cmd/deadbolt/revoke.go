package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/explain/allow"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func init() { commands = append(commands, newRevokeCommand) }

func newRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke host|write|read|socket TARGET... | trust | all",
		Short: "Forget a grant, or the trust in this project's settings",
		Long: `Forget what "deadbolt allow" or an "always" answer remembered for this project.
"trust" withdraws the trust in its settings, and "all" does both for everything.
A running sandbox loses a host at its next connection, and keeps its paths.`,
		Example: `  deadbolt revoke host github.com
  deadbolt revoke trust`,
		ValidArgsFunction: completeGrant("trust", "all"),
		RunE:              func(cmd *cobra.Command, args []string) error { return revoke(cmd.Context(), args) },
	}
}

// revoke does not need the settings, so that it works while they are broken.
func revoke(ctx context.Context, args []string) error {
	s, err := findSiteToChange()
	if err != nil {
		return err
	}
	project := report.Escape(s.Project)
	var grants []allow.Grant
	switch {
	case len(args) == 1 && (args[0] == "trust" || args[0] == "all"):
		if grants, err = allow.Forget(s, args[0] == "all"); err == nil {
			fmt.Println("revoked the trust in the settings of", project)
		}
	case len(args) < 2:
		err = errors.New("revoke needs host, write, read or socket and then what to revoke, or else trust or all")
	default:
		if grants, err = parseGrants(ctx, s, nil, args); err == nil {
			grants, err = allow.Remove(s, grants)
		}
	}
	if err != nil {
		return err
	}
	for _, g := range grants {
		fmt.Printf("revoked %s in %s\n", g, project)
	}
	for _, line := range allow.StillAllowed(s, grants) {
		fmt.Fprintln(os.Stderr, "deadbolt: "+report.Escape(line))
	}
	return nil
}
