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

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

func init() { commands = append(commands, newHistoryCommand) }

func newHistoryCommand() *cobra.Command {
	var asJSON bool
	var count int
	cmd := &cobra.Command{
		Use:   "history",
		Short: "List this project's commands, and how many files each changed",
		Long: `List the commands that ran in this project's sandbox, oldest first. "deadbolt
diff N" shows what one changed, and "deadbolt undo N" takes that back.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if count < 0 {
				return errors.New("-n needs a number of commands, or 0 for all")
			} else if asJSON && !cmd.Flags().Changed("lines") {
				count = 0
			}
			s, store, err := openHistory(settings.Flags{})
			if err != nil {
				return err
			}
			entries, skipped, err := store.History(count)
			if err != nil {
				return err
			}
			if skipped > 0 {
				fmt.Fprintf(os.Stderr, "deadbolt: skipped %d of the commands: damaged, or in a newer format\n", skipped)
			}
			if off := s.Policy.Undo.Off; off.Value {
				fmt.Fprintln(os.Stderr, "deadbolt: the history is switched off in", report.Escape(off.Source.String()))
			} else if len(entries) == 0 && !asJSON {
				fmt.Fprintln(os.Stderr, "deadbolt: no command is in the history of", report.Escape(s.Dirs.Project))
			}
			out := bufio.NewWriter(os.Stdout)
			if asJSON {
				return cmp.Or(printHistoryJSON(out, entries), out.Flush())
			}
			return cmp.Or(printHistory(out, entries), out.Flush())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON lines, of all commands unless -n is given")
	cmd.Flags().IntVarP(&count, "lines", "n", 50, "show the last `N` commands; 0 shows all")
	return cmd
}

// openHistory finds the history of the working directory, or of the project that it lies in.
func openHistory(flags settings.Flags) (*sandbox.Project, *changes.Store, error) {
	if os.Getenv(engine.Marker) != "" {
		return nil, nil, errors.New("the history is hidden inside the sandbox: run this as a command of its own, or in your own terminal")
	}
	dirs, err := project.Find(workingDirectory(), os.Environ())
	if err != nil {
		return nil, nil, err
	}
	s, err := sandbox.Load(sandbox.Options{Project: changes.Nearest(dirs), Flags: flags})
	if err != nil {
		return nil, nil, err
	}
	return s, changes.Open(s.Dirs, s.Policy), nil
}

// workingDirectory returns the nearest folder that is left, since a command may
// have removed the one in which the user's shell stands.
func workingDirectory() string {
	dir, err := os.Getwd()
	if err == nil || !filepath.IsAbs(os.Getenv("PWD")) {
		return dir
	}
	for dir = filepath.Clean(os.Getenv("PWD")); ; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.IsDir() || dir == "/" {
			return dir
		}
	}
}

func printHistoryJSON(out io.Writer, entries []changes.Entry) error {
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	for _, e := range entries {
		if err := lines.Encode(e); err != nil {
			return err
		}
	}
	return nil
}

func printHistory(out io.Writer, entries []changes.Entry) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, e := range entries {
		if i == 0 {
			fmt.Fprintln(table, "N\tTIME\tBY\tSTATUS\tFILES\tCOMMAND")
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%s\n", e.Number, e.Time.Local().Format(time.DateTime),
			report.Escape(cmp.Or(e.Agent, "-")), outcome(e), cmp.Or(filesOf(e), "-"), report.Escape(e.Command))
	}
	return table.Flush()
}

func outcome(e changes.Entry) string {
	text := "killed"
	switch {
	case e.Status != nil && e.Running:
		text = strconv.Itoa(*e.Status) + ", still at work"
	case e.Status != nil:
		text = strconv.Itoa(*e.Status)
	case e.Running:
		text = "running"
	}
	if e.Denials > 0 {
		text += fmt.Sprintf(", %d denied", e.Denials)
	}
	return text
}

func filesOf(e changes.Entry) string {
	if e.Incomplete {
		return strings.TrimSpace(e.String() + " (not all saved)")
	}
	return e.String()
}

// selectionFlags choose the changes that diff and undo work on.
type selectionFlags struct {
	policyFlags
	since int
}

func (f *selectionFlags) register(cmd *cobra.Command) {
	f.policyFlags.register(cmd)
	// They are accepted so that the flags of a run can be repeated as they were.
	for _, name := range [...]string{"allow-host", "env", "engine", "memory", "processes"} {
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.Flags().IntVar(&f.since, "since", 0, "command `N` and all after it, together")
}

// selection reads the arguments [N] [-- PATH...].
func (f *selectionFlags) selection(cmd *cobra.Command, args []string) (which changes.Selection, err error) {
	numbers, paths := args, []string(nil)
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		numbers, paths = args[:dash], args[dash:]
	}
	which.Number, which.Since = f.since, cmd.Flags().Changed("since")
	for _, arg := range numbers {
		if which.Number, err = strconv.Atoi(arg); err != nil {
			return which, fmt.Errorf("%s is not the number of a command; paths go after --", report.Shorten(report.Quote(arg)))
		}
	}
	switch {
	case len(numbers) > 1, len(numbers) > 0 && which.Since:
		return which, errors.New("give one number, or --since and the first of several commands")
	case which.Number < 1 && (which.Since || len(numbers) > 0):
		return which, errors.New("commands are numbered from 1; see deadbolt history")
	}
	for _, path := range paths {
		if path == "" {
			return which, errors.New("a path is empty; use . for the working directory")
		}
		which.Paths = append(which.Paths, spellings(path)...)
	}
	return which, nil
}

// spellings returns a path as the history may know it. A link on the way may be the
// user's own, or one that a command has put in the place of the folder that is meant.
func spellings(path string) []string {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			dir = os.Getenv("PWD")
		}
		path = filepath.Join(fspath.Real(dir), path)
	}
	path = filepath.Clean(path)
	if resolved := filepath.Join(fspath.Real(filepath.Dir(path)), filepath.Base(path)); resolved != path {
		return []string{path, resolved}
	}
	return []string{path}
}
