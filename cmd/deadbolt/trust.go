package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

func init() { commands = append(commands, newTrustCommand) }

func newTrustCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Accept what this project's settings ask for",
		Long: `List the entries of the project's settings that loosen the sandbox, and accept
them. On a terminal it asks first. A new or changed entry needs accepting again.
"deadbolt status" shows them without accepting; "deadbolt revoke trust" undoes it.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return trust(cmd.Context(), yes) },
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func trust(ctx context.Context, yes bool) error {
	s, err := findDirsToChange()
	if err != nil {
		return err
	}
	loaded, err := settings.Load(s, settings.Flags{})
	if err != nil {
		return err
	}
	for _, line := range loaded.Warnings {
		fmt.Fprintln(os.Stderr, "deadbolt: "+line)
	}
	pending := loaded.Untrusted()
	if len(pending) == 0 {
		fmt.Println("nothing in the settings of", report.Escape(s.Project), "waits for trust")
		return nil
	}
	list := settings.List(pending)
	if !yes {
		t := terminal.Open()
		defer t.Close()
		answer, err := t.Ask(ctx, nil, "This project's settings ask for:\n"+list+"Trust them? y = yes, anything else refuses: ")
		switch {
		case errors.Is(err, terminal.ErrNobody): // the command itself is the user's word
		case err != nil:
			return err
		case answer != "y" && answer != "yes":
			fmt.Println("nothing changed")
			return status(1)
		}
	}
	if err := loaded.Trust(); err != nil {
		return err
	}
	fmt.Print("trusted:\n" + list)
	return nil
}

// findDirsToChange refuses inside a sandbox. That is only for a clear message:
// the kernel keeps commands from the state that counts, whatever they set.
func findDirsToChange() (project.Dirs, error) {
	if os.Getenv(engine.Marker) != "" {
		return project.Dirs{}, errors.New("a sandboxed command cannot change what the sandbox allows: run this outside it")
	}
	return project.Find("", os.Environ())
}
