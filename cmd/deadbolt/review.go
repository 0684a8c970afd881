//go:build linux || darwin

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/held"
	"github.com/deadbolt-sandbox/deadbolt/internal/explain/review"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

func init() { commands = append(commands, newReviewCommand) }

type reviewFlags struct {
	policyFlags
	list, json, yes, drop bool
	expect                string
}

func newReviewCommand() *cobra.Command {
	var f reviewFlags
	cmd := &cobra.Command{
		Use:   "review [ID|PATH...]",
		Short: "Accept or drop what waits for your word",
		Long: `Show the changes to protected files that commands made and deadbolt holds, the
project's grants that wait for trust, and the grants for what was blocked since the
last review. On a terminal it asks about each; elsewhere it only lists them.
With an ID or a PATH, it is about those held changes alone.`,
		Example: `  deadbolt review
  deadbolt review --yes .vscode
  deadbolt review --drop .git/hooks/pre-commit`,
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), args) },
	}
	// An agent's launcher passes on its own, by which a file may be hidden.
	f.register(cmd)
	flags := cmd.Flags()
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.BoolVar(&f.list, "list", false, "only list")
	flags.BoolVar(&f.json, "json", false, "only list, as JSON")
	flags.BoolVarP(&f.yes, "yes", "y", false, "accept the held changes that it prints, but no grant")
	flags.BoolVar(&f.drop, "drop", false, "drop the held changes")
	flags.StringVar(&f.expect, "expect", "", "fail unless the held changes still have the `DIGEST` that --json gave")
	cmd.MarkFlagsMutuallyExclusive("list", "json", "yes", "drop")
	return cmd
}

func (f reviewFlags) run(ctx context.Context, selected []string) error {
	dirs, err := findDirsToChange()
	if err != nil {
		return err
	}
	s, err := sandbox.Load(sandbox.Options{Project: held.Nearest(dirs), Flags: f.settings()})
	if err != nil {
		return err
	}
	r, err := review.Open(s, dirs.Project, selected)
	if err != nil {
		return err
	}
	defer func() {
		for _, line := range r.Warnings {
			fmt.Fprintln(os.Stderr, "deadbolt:", report.Escape(line))
		}
	}()
	if err := r.Expect(f.expect); err != nil {
		return err
	}
	if f.json {
		out := json.NewEncoder(os.Stdout)
		out.SetEscapeHTML(false)
		out.SetIndent("", "  ")
		return out.Encode(r.Listing())
	}
	t := terminal.Open()
	defer t.Close()
	onScreen := term.IsTerminal(int(os.Stdout.Fd()))
	walk := review.Walk{
		Out: os.Stdout, Color: onScreen && os.Getenv("TERM") != "dumb" && os.Getenv("NO_COLOR") == "",
		Ask: func(question string) (string, error) { return t.Ask(ctx, nil, question) },
		Grant: func(g report.Remedy) error {
			return storeGrantsFor(s.Dirs, append([]string{string(g.Grant)}, g.Values...), g.Create, false)
		},
	}
	switch {
	case f.yes:
		walk.Mode = review.AcceptAll
	case f.drop:
		walk.Mode = review.DropAll
	case !f.list && onScreen && t.InForeground():
		walk.Mode = review.Ask
	}
	return r.Walk(walk)
}
