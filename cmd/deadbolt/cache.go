package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes"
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
		Short: "Show the size of the private folders and the history, or clear them",
		Long: `Show the size of this project's private cache and temp folders, and of its history.
With clear, remove them; past commands can then no longer be undone. Folders that
a running command uses are kept, and the status is 1.`,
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
			projects, err := listCaches(s, all)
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
	Version  int            `json:"version"`
	Projects []projectCache `json:"projects"`
}

// projectCache is what is kept for one project and can be cleared.
type projectCache struct {
	scratch.Project
	History changes.Usage `json:"history"`
}

func listCaches(s project.Dirs, all bool) ([]projectCache, error) {
	private, err := scratch.List(s, all)
	histories := changes.Measure(s, all)
	list := []projectCache{}
	for _, p := range private {
		one := projectCache{Project: p}
		if i := slices.IndexFunc(histories, func(u changes.Usage) bool { return u.ID == filepath.Base(p.Cache.Path) }); i >= 0 {
			one.History = histories[i]
			histories = slices.Delete(histories, i, i+1)
		}
		list = append(list, one)
	}
	for _, u := range histories { // their private folders have gone, or are elsewhere
		if u.Bytes > 0 {
			list = append(list, projectCache{scratch.Project{Path: u.Project}, u})
		}
	}
	return list, err
}

// clear returns what it has not cleared, and why.
func (p projectCache) clear() (what string, err error) {
	name := projectName(p)
	if p.Cache.Path != "" {
		if err := p.Cache.Clear(); err != nil {
			return name, err
		}
		if err := p.Temp.Clear(); err != nil {
			return "the temp folder of " + name + ", only its cache", err
		}
	}
	if p.History.Path == "" {
		return "", nil
	}
	return "the history of " + name, changes.Clear(p.History)
}

// clearCaches goes on after a failure, and returns the projects that it has cleared.
func clearCaches(projects []projectCache) ([]projectCache, error) {
	cleared := []projectCache{}
	var failed error
	for _, p := range projects {
		if what, err := p.clear(); err != nil {
			fmt.Fprintf(os.Stderr, "deadbolt: did not clear %s: %s\n", what, report.Escape(err.Error()))
			failed = status(1)
		} else {
			cleared = append(cleared, p)
		}
	}
	return cleared, failed
}

func printCaches(projects []projectCache, all, cleared bool) error {
	var total scratch.Folder
	for _, p := range projects {
		total.Bytes += p.Cache.Bytes + p.Temp.Bytes + p.History.Bytes
		total.Partial = total.Partial || p.Cache.Partial || p.Temp.Partial
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	switch {
	case cleared:
		fmt.Fprintln(table, "freed", folderSize(total))
	case all:
		fmt.Fprintln(table, "CACHE\tTEMP\tHISTORY\tPROJECT")
		for _, p := range projects {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", folderSize(p.Cache), folderSize(p.Temp), historySize(p), projectName(p))
		}
		fmt.Fprintln(table, folderSize(total), "in all")
	default:
		p := projects[0]
		fmt.Fprintf(table, "cache\t%s\t%s\n", folderSize(p.Cache), report.Escape(p.Cache.Path))
		fmt.Fprintf(table, "temp\t%s\t%s\n", folderSize(p.Temp), report.Escape(p.Temp.Path))
		fmt.Fprintf(table, "history\t%s\t%s\n", historySize(p), report.Escape(p.History.Path))
	}
	return table.Flush()
}

func projectName(p projectCache) string {
	if p.Path == "" {
		return "(unknown) " + report.Escape(cmp.Or(p.Cache.Path, p.History.Path))
	}
	if _, err := os.Lstat(p.Path); errors.Is(err, fs.ErrNotExist) {
		return report.Escape(p.Path) + " (gone)"
	}
	return report.Escape(p.Path)
}

func historySize(p projectCache) string { return folderSize(scratch.Folder{Bytes: p.History.Bytes}) }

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
