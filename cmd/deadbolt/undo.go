//go:build linux || darwin

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func init() { commands = append(commands, newUndoCommand) }

func newUndoCommand() *cobra.Command {
	var flags selectionFlags
	var yes, force bool
	cmd := &cobra.Command{
		Use:   "undo [N] [flags] [-- PATH...]",
		Short: "Take back what a command changed",
		Long: `Show what would be restored, ask, and put back the files as command N found them.
Without N, it is the last command that changed anything. An undo is itself in the
history, so it can be undone; if it was interrupted, running it again finishes it.
A file that has been changed since is named and left, and the status is then 1.`,
		Example: `  deadbolt undo
  deadbolt undo --since 12
  deadbolt undo 14 -- src/main.go`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			which, err := flags.selection(cmd, args)
			if err != nil {
				return err
			}
			_, store, err := openHistory(flags.settings())
			if err != nil {
				return err
			}
			plan, err := store.PlanUndo(which, force)
			if errors.Is(err, changes.ErrNoChanges) {
				fmt.Fprintln(os.Stderr, "deadbolt:", report.Escape(err.Error()))
				return status(1)
			} else if err != nil {
				return err
			}
			defer plan.Close()
			return undo(cmd.Context(), plan, yes)
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "also restore what has been changed since")
	return cmd
}

func undo(ctx context.Context, plan *changes.Undo, yes bool) error {
	left := plan.Left()
	fmt.Print("Undo " + plan.Title() + "\n" + plan.Preview() + left)
	waiting := plan.Held()
	for _, name := range waiting {
		fmt.Println("  drop       the held change to " + report.Escape(name))
	}
	if !plan.Acts() && len(waiting) == 0 {
		fmt.Println("nothing to restore")
		return incomplete(plan)
	}
	if !yes {
		if err := confirmUndo(ctx); err != nil {
			return err
		}
	}
	if !plan.Acts() {
		if err := plan.DropHeld(); err != nil {
			return err
		}
		fmt.Println("dropped")
		return incomplete(plan)
	}
	progress := newProgress()
	number, err := plan.Apply(progress.show)
	progress.clear()
	if err == nil {
		err = plan.DropHeld()
	}
	if err != nil {
		return err
	}
	if now := plan.Left(); now != left {
		fmt.Print("In the end:\n" + now)
	}
	result := "restored"
	if plan.Leaves() {
		result = "restored in part"
	}
	fmt.Printf("%s; to take this back: deadbolt undo %d\n", result, number)
	return incomplete(plan)
}

func incomplete(plan *changes.Undo) error {
	if plan.Leaves() {
		return status(1)
	}
	return nil
}

func confirmUndo(ctx context.Context) error {
	t := terminal.Open()
	defer t.Close()
	answer, err := t.Ask(ctx, nil, "Undo it? y = yes, anything else changes nothing: ")
	switch {
	case errors.Is(err, terminal.ErrNobody):
		fmt.Println("nothing changed: there is no terminal to ask on, so add --yes")
	case err != nil:
		return err
	case answer == "y" || answer == "yes":
		return nil
	default:
		fmt.Println("nothing changed")
	}
	return status(1)
}

// progress tells of long work: on a terminal in one line, elsewhere in a line now and then.
type progress struct {
	terminal bool
	next     time.Time
	width    int // of the line on the terminal
}

func newProgress() *progress {
	return &progress{terminal: term.IsTerminal(int(os.Stderr.Fd())), next: time.Now().Add(time.Second / 2)}
}

func (p *progress) show(done, all int) {
	now := time.Now()
	if now.Before(p.next) {
		return
	}
	line := fmt.Sprintf("restoring: %d of %d", done, all)
	if p.terminal {
		fmt.Fprint(os.Stderr, "\r"+line)
		p.next, p.width = now.Add(time.Second/10), len(line)
	} else {
		fmt.Fprintln(os.Stderr, line)
		p.next = now.Add(5 * time.Second)
	}
}

func (p *progress) clear() {
	if p.width > 0 {
		fmt.Fprint(os.Stderr, "\r"+strings.Repeat(" ", p.width)+"\r")
	}
}
