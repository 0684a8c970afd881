//go:build linux || darwin

package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/session"
)

func init() { commands = append(commands, newPSCommand, newStopCommand) }

func newPSCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ps",
		Short: "List this project's sessions, with their processes and ports",
		Long: `List this project's sessions and what runs in them. A process has the ID by which
the session's own commands know it.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			dirs, err := siteWithSessions()
			if err != nil {
				return err
			}
			listing, err := session.List(dirs)
			if err != nil {
				return err
			}
			out := bufio.NewWriter(os.Stdout)
			if asJSON {
				encoder := json.NewEncoder(out)
				encoder.SetEscapeHTML(false)
				encoder.SetIndent("", "  ")
				return cmp.Or(encoder.Encode(listing), out.Flush())
			}
			return cmp.Or(printSessions(out, listing), out.Flush())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func newStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop [NAME]",
		Short: "End a session, or all of this project's, with their processes",
		Long: `End the session NAME, or every session of this project. Its processes get SIGTERM,
and three seconds later SIGKILL. An agent goes on, and its next command starts
afresh.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, names []string) error {
			dirs, err := siteWithSessions()
			all := len(names) == 0
			if err == nil && all {
				names, err = session.Names(dirs)
			}
			if err != nil {
				return err
			}
			var failures []error
			stopped := 0
			for _, name := range names {
				was, err := session.Stop(dirs, name)
				if err == nil {
					stopped++
					fmt.Printf("Stopped %s, with %s.\n", report.Escape(name), report.Count(len(was.Processes), "process", "processes"))
				} else if !errors.Is(err, session.ErrNotRunning) {
					failures = append(failures, err)
				}
			}
			if stopped == 0 && failures == nil {
				which := "No session"
				if !all {
					which += " named " + names[0]
				}
				fmt.Printf("%s is running in %s.\n", which, report.Escape(dirs.Project))
			}
			return errors.Join(failures...)
		},
	}
}

// siteWithSessions finds the working directory's project, or the nearest above it
// that has a session.
func siteWithSessions() (project.Dirs, error) {
	dirs, err := project.Find(workingDirectory(), os.Environ())
	if err != nil {
		return dirs, err
	}
	for above := dirs; ; above.Project = filepath.Dir(above.Project) {
		names, err := session.Names(above)
		if err != nil || len(names) > 0 {
			return above, err
		}
		if parent := filepath.Dir(above.Project); parent == above.Project || parent == dirs.Home {
			return dirs, nil
		}
	}
}

func printSessions(out io.Writer, listing session.Listing) error {
	if len(listing.Sessions) == 0 {
		_, err := fmt.Fprintf(out, "No session is running in %s.\n", report.Escape(listing.Project))
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	anyPrivate, anyServer := false, false
	for _, s := range listing.Sessions {
		if s.Error != "" {
			fmt.Fprintln(table, report.Escape(s.Error))
			continue
		}
		fmt.Fprintf(table, "%s: %s, since %s\n", report.Escape(s.Name), report.Count(len(s.Processes), "process", "processes"), s.Started.Local().Format(time.DateTime))
		for i, p := range s.Processes {
			if i == 0 {
				fmt.Fprintln(table, "  PID\tPORTS\tCOMMAND")
			}
			fmt.Fprintf(table, "  %d\t%s\t%s\n", p.PID, portsOf(p), report.Escape(p.CommandLine))
			anyPrivate = anyPrivate || len(p.Ports) > 0 && !p.Published
			anyServer = anyServer || len(p.Ports) > 0
		}
	}
	if anyPrivate {
		fmt.Fprintln(table, "\nOnly the session can reach its ports. To open them from outside: deadbolt allow listen")
	}
	if anyServer {
		fmt.Fprintln(table, "\n"+session.PIDFileLimit)
	}
	return table.Flush()
}

func portsOf(p session.Process) string {
	var ports []string
	for _, port := range p.Ports {
		ports = append(ports, strconv.Itoa(port))
	}
	return cmp.Or(strings.Join(ports, ","), "-")
}
