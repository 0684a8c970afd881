package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/scratch"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

func init() { commands = append(commands, newCacheCommand) }

func newCacheCommand() *cobra.Command {
	var all, asJSON bool
	cmd := &cobra.Command{
		Use:   "cache [clear]",
		Short: "Show the size of the private cache and temp folders, or clear them",
		Long: `Show the size of this project's private cache and temp folders. With clear,
remove them; folders that a running command uses are kept, and the status is 1.`,
		ValidArgs: []string{"clear"},
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		RunE: func(_ *cobra.Command, args []string) error {
			if os.Getenv(engine.Marker) != "" {
				return errors.New("the private folders cannot be managed from inside the sandbox: run this in your own terminal")
			}
			s, err := project.Find("", os.Environ())
			if err != nil {
				return err
			}
			projects, err := scratch.List(s, all)
			if err != nil {
				return err
			}
			var clearErr error
			if len(args) > 0 {
				projects, clearErr = clearCaches(projects)
			}
			if asJSON {
				err = json.NewEncoder(os.Stdout).Encode(cacheListing{Version: 1, Projects: projects})
			} else {
				err = printCaches(projects, all, len(args) > 0)
			}
			return cmp.Or(err, clearErr)
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "every project, not just this one")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

type cacheListing struct {
	Version  int               `json:"version"`
	Projects []scratch.Project `json:"projects"`
}

// clearCaches goes on after a failure, and returns the projects that it has cleared.
func clearCaches(projects []scratch.Project) ([]scratch.Project, error) {
	cleared := []scratch.Project{}
	var failed error
	for _, p := range projects {
		what, err := projectName(p), p.Cache.Clear()
		if err == nil {
			what, err = "the temp folder of "+what+", only its cache", p.Temp.Clear()
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "deadbolt: did not clear %s: %s\n", what, report.Escape(err.Error()))
			failed = status(1)
		} else {
			cleared = append(cleared, p)
		}
	}
	return cleared, failed
}

func printCaches(projects []scratch.Project, all, cleared bool) error {
	var total scratch.Folder
	for _, p := range projects {
		total.Bytes += p.Cache.Bytes + p.Temp.Bytes
		total.Partial = total.Partial || p.Cache.Partial || p.Temp.Partial
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	switch {
	case cleared:
		fmt.Fprintln(table, "freed", folderSize(total))
	case all:
		fmt.Fprintln(table, "CACHE\tTEMP\tPROJECT")
		for _, p := range projects {
			fmt.Fprintf(table, "%s\t%s\t%s\n", folderSize(p.Cache), folderSize(p.Temp), projectName(p))
		}
		fmt.Fprintln(table, folderSize(total), "in all")
	default:
		p := projects[0]
		fmt.Fprintf(table, "cache\t%s\t%s\n", folderSize(p.Cache), report.Escape(p.Cache.Path))
		fmt.Fprintf(table, "temp\t%s\t%s\n", folderSize(p.Temp), report.Escape(p.Temp.Path))
	}
	return table.Flush()
}

func projectName(p scratch.Project) string {
	if p.Path == "" {
		return "(unknown) " + report.Escape(p.Cache.Path)
	}
	if _, err := os.Lstat(p.Path); errors.Is(err, fs.ErrNotExist) {
		return report.Escape(p.Path) + " (gone)"
	}
	return report.Escape(p.Path)
}

func folderSize(f scratch.Folder) string {
	text, size := fmt.Sprint(f.Bytes, " B"), float64(f.Bytes)
	for _, unit := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if size /= 1024; size >= 1 {
			text = fmt.Sprintf("%.1f %s", size, unit)
		}
	}
	if f.Partial {
		return "over " + text
	}
	return text
}
