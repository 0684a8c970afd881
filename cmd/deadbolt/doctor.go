package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/explain/doctor"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/apparmor"
)

func init() { commands = append(commands, newDoctorCommand) }

func newDoctorCommand() *cobra.Command {
	var asJSON, profile, probe bool
	var options sandbox.Options
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check what this host supports, and test each boundary",
		Long: `Launch each engine, say what is missing and how to fix it, and test each
boundary on a temporary home folder and project, and files on this project's own
disk. List the agents on PATH, and whether each is supported. The status is 0 if
all is well, 1 if a test failed, and 125 if no command could be run here.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case probe:
				return doctor.Probe(args)
			case len(args) > 0:
				return cobra.NoArgs(cmd, args)
			case profile:
				return printProfile(cmd.OutOrStdout())
			}
			r, err := doctor.Examine(cmd.Context(), options)
			if err != nil {
				return err
			}
			if r.Agents = installedAgents(cmd.Context(), options); asJSON {
				out := json.NewEncoder(cmd.OutOrStdout())
				out.SetIndent("", "  ")
				out.SetEscapeHTML(false)
				err = out.Encode(r)
			} else {
				err = printDiagnosis(cmd.OutOrStdout(), r)
			}
			switch {
			case err != nil || r.OK:
				return err
			case r.Problem != nil || r.Settings != "":
				return status(posix.StatusFailed)
			}
			return status(1)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print the report as JSON")
	flags.StringVar(&options.Flags.Engine, "engine", "", "test the engine `NAME`")
	flags.StringArrayVar(&options.Flags.Settings, "settings", nil, "also read the settings in `FILE`")
	flags.BoolVar(&profile, "apparmor-profile", false, "only print the AppArmor profile for this binary")
	flags.BoolVar(&probe, doctor.ProbeFlag, false, "")
	flags.Lookup(doctor.ProbeFlag).Hidden = true
	return cmd
}

func printProfile(w io.Writer) error {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err == nil {
		_, err = io.WriteString(w, apparmor.Profile(self))
	}
	return err
}

func printDiagnosis(w io.Writer, r doctor.Report) error {
	fmt.Fprintf(w, "%s\n\nEngines\n", r.System)
	for _, e := range r.Engines {
		switch {
		case e.Name == r.Engine && r.Guard:
			fmt.Fprintf(w, "  %-11s works, and is used, with the guard\n", e.Name)
		case e.Name == r.Engine:
			fmt.Fprintf(w, "  %-11s works, and is used\n", e.Name)
		case e.Works:
			fmt.Fprintf(w, "  %-11s works\n", e.Name)
		default:
			fmt.Fprintf(w, "  %-11s does not work: %s\n", e.Name, report.Escape(e.Problem.Cause))
		}
	}
	if len(r.Agents) > 0 {
		fmt.Fprintln(w, "\nAgents")
	}
	for _, a := range r.Agents {
		fmt.Fprintf(w, "  %-11s %s\n", a.Name, report.Escape(strings.TrimSpace(a.Version+" "+a.Detail)))
	}
	if r.Settings != "" {
		fmt.Fprintf(w, "\nNothing runs until the settings are mended: %s\n", report.Escape(r.Settings))
	}
	if r.Problem != nil {
		return printProblem(w, r.Problem)
	}
	fmt.Fprintln(w, "\nBoundaries")
	for _, c := range r.Checks {
		fmt.Fprintln(w, strings.TrimSuffix(fmt.Sprintf("  %s  %s: %s", c.Result, c.Name, report.Escape(c.Detail)), ": "))
	}
	if len(r.Weaker) > 0 {
		fmt.Fprintf(w, "\nWeaker here\n  - %s\n", strings.Join(r.Weaker, "\n  - "))
	}
	if slices.ContainsFunc(r.Checks, func(c doctor.Check) bool { return c.Result == doctor.Fail }) {
		fmt.Fprintln(w, "\nA boundary does not hold. Do not rely on the sandbox here, and please report this.")
	}
	return nil
}

func printProblem(w io.Writer, p *doctor.Problem) error {
	fmt.Fprintf(w, "\nNo sandbox: %s\n", report.Escape(p.Cause))
	if p.Fix != "" {
		fmt.Fprintf(w, "  to fix it: %s\n", p.Fix)
	}
	if p.Code != "apparmor" {
		return nil
	}
	fmt.Fprint(w, "\nThe profile:\n\n")
	return printProfile(w)
}
