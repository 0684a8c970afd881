//go:build linux || darwin

package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func init() { commands = append(commands, newDiffCommand) }

func newDiffCommand() *cobra.Command {
	var flags selectionFlags
	var options changes.DiffOptions
	var noPager bool
	cmd := &cobra.Command{
		Use:   "diff [N] [flags] [-- PATH...]",
		Short: "Show what a command changed",
		Long: `Show what command N changed, as a patch that "git apply" accepts. Without N, it is
the last command that changed anything. A dependency, build or git folder gets one
line, unless it is named as a PATH. A file that commands may not read is only named.`,
		Example: `  deadbolt diff
  deadbolt diff --since 12 --stat
  deadbolt diff 14 -- node_modules/left-pad`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			which, err := flags.selection(cmd, args)
			if err != nil {
				return err
			}
			s, store, err := openHistory(flags.settings())
			if err != nil {
				return err
			}
			can := policy.Guarded()
			can.ReplacesFiles = false // so a file that commands see without its secrets is hidden
			matcher := s.Judge(can).Matcher
			options.Hidden = func(path string) bool { return !matcher.Read(path).Allowed() }
			options.Style.Terminal = term.IsTerminal(int(os.Stdout.Fd()))
			capable := options.Style.Terminal && os.Getenv("TERM") != "dumb"
			options.Style.Color = capable && os.Getenv("NO_COLOR") == ""
			err = page(capable && !noPager, func(w io.Writer) error { return store.Diff(w, which, options) })
			if errors.Is(err, changes.ErrNoChanges) {
				fmt.Fprintln(os.Stderr, "deadbolt:", report.Escape(err.Error()))
				return nil
			}
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&options.Stat, "stat", false, "give each file one line")
	cmd.Flags().BoolVar(&noPager, "no-pager", false, "do not use $PAGER on a terminal")
	return cmd
}

// page has write write to standard output, if wanted through the user's pager.
func page(wanted bool, write func(io.Writer) error) error {
	buffered := func(w io.Writer) error {
		out := bufio.NewWriter(w)
		return cmp.Or(write(out), out.Flush())
	}
	script, chosen := os.LookupEnv("PAGER")
	if _, err := exec.LookPath("less"); err == nil && !chosen {
		script = "less"
	}
	if !wanted || script == "" {
		return buffered(os.Stdout)
	}
	pager := exec.Command(shell.Find(), "-c", script)
	// As with git: keep the colours, and quit if one screen holds it all.
	pager.Env, pager.Stdout, pager.Stderr = append([]string{"LESS=FRX"}, os.Environ()...), os.Stdout, os.Stderr
	in, err := pager.StdinPipe()
	if err == nil {
		err = pager.Start()
	}
	if err != nil {
		return fmt.Errorf("start the pager: %w", err)
	}
	signal.Ignore(os.Interrupt) // it is the pager's, which must keep the terminal
	if err = buffered(in); errors.Is(err, syscall.EPIPE) {
		err = nil // the user has seen enough
	}
	in.Close()
	if failed := pager.Wait(); failed != nil && err == nil {
		return fmt.Errorf("the pager %s: %w; --no-pager does without", report.Quote(script), failed)
	}
	return err
}
