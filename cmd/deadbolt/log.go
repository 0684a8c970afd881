package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func init() { commands = append(commands, newLogCommand) }

func newLogCommand() *cobra.Command {
	var asJSON bool
	var count int
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Show this project's past denials and approvals",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if count < 0 {
				return errors.New("-n needs a number of entries, or 0 for all")
			}
			s, err := project.Find("", os.Environ())
			if err != nil {
				return err
			}
			entries, skipped, err := state.ReadLog(s)
			if err != nil {
				return err
			}
			if skipped > 0 {
				fmt.Fprintf(os.Stderr, "deadbolt: skipped %d lines that are damaged or in a newer format\n", skipped)
			}
			if len(entries) == 0 && !asJSON {
				fmt.Fprintln(os.Stderr, "deadbolt: nothing is logged for", report.Escape(s.Project))
			}
			if count > 0 {
				entries = entries[max(0, len(entries)-count):]
			}
			return printLog(entries, asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON lines")
	cmd.Flags().IntVarP(&count, "lines", "n", 50, "show the last `N` entries; 0 shows all")
	return cmd
}

func printLog(entries []state.Entry, asJSON bool) error {
	out := bufio.NewWriter(os.Stdout)
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	for _, e := range entries {
		if !asJSON {
			fmt.Fprintln(out, report.Escape(logLine(e)))
		} else if err := lines.Encode(e); err != nil {
			return err
		}
	}
	return out.Flush()
}

func logLine(e state.Entry) string {
	line := fmt.Sprintf("%s  %-8s  ", e.Time.Local().Format(time.DateTime), e.Event)
	if e.Kind != "" {
		line += string(e.Kind) + " "
	}
	line += e.Target
	if e.Rule != "" {
		line += ": " + e.Rule
	}
	if e.Source != "" {
		line += " (" + e.Source + ")"
	}
	return line
}
