package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/session"
)

// policyFlags are the flags that add to the settings.
type policyFlags struct{ deadbolt.Config }

func (f *policyFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.Settings, "settings", nil, "also read the settings in `FILE`")
	flags.StringArrayVar(&f.AllowWrite, "allow-write", nil, "let the command write `PATH`")
	flags.StringArrayVar(&f.DenyWrite, "deny-write", nil, "make `PATH` read-only")
	flags.StringArrayVar(&f.AllowRead, "allow-read", nil, "let the command read `PATH`, which would be hidden")
	flags.StringArrayVar(&f.DenyRead, "deny-read", nil, "hide `PATH`")
	flags.StringArrayVar(&f.AllowHosts, "allow-host", nil, "let the command reach `HOST` (or *.HOST, with an optional :PORT)")
	flags.StringArrayVar(&f.PassEnv, "env", nil, "pass the credential variable `NAME`")
	flags.StringVar(&f.Engine, "engine", "", "use the engine `NAME` and no other")
	flags.StringVar(&f.Memory, "memory", "", "stop a command that uses more memory than `SIZE`, such as 2G")
	flags.IntVar(&f.Processes, "processes", 0, "stop a command that runs more than `N` processes at once")
}

// settings returns the flags for commands that load a session themselves.
func (f *policyFlags) settings() settings.Flags {
	return settings.Flags{
		Settings: f.Settings, AllowWrite: f.AllowWrite, DenyWrite: f.DenyWrite, AllowRead: f.AllowRead, DenyRead: f.DenyRead,
		AllowHosts: f.AllowHosts, PassEnv: f.PassEnv, Engine: f.Engine, Memory: f.Memory, Processes: f.Processes,
	}
}

// runFlags are the flags of the commands that run something.
type runFlags struct {
	policyFlags
	report, session string
	quiet, trace    bool
}

func (f *runFlags) register(cmd *cobra.Command) {
	f.policyFlags.register(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&f.session, "session", "", "run in this project's session `NAME`, where background processes last; the default is $"+session.NameVariable)
	flags.StringVar(&f.report, "report", "", "write the denials to `FILE` as JSON lines")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print no denials or notices")
	flags.BoolVar(&f.trace, "trace", false, "report blocked reads too, and print every denial")
}

// attach sets c up as the foreground job, and returns what to call with the
// result of running it.
func (f *runFlags) attach(c *deadbolt.Cmd) (finish func(error) error, err error) {
	c.Config, c.Trace, c.Interactive = f.Config, f.trace, true
	c.Stdin, c.Stdout, c.Stderr, c.ExtraFiles = os.Stdin, os.Stdout, os.Stderr, namedDescriptors(c.Args)
	if name := cmp.Or(f.session, os.Getenv(session.NameVariable)); name != "" {
		c.Session = &deadbolt.Session{Name: name}
	}
	if !f.quiet {
		c.Explain = os.Stderr
	}
	if f.report == "" {
		return func(err error) error { return err }, nil
	}
	file, err := createReport(f.report, f.Project)
	if err != nil {
		return nil, fmt.Errorf("--report: %w", err)
	}
	var failed error
	lines := json.NewEncoder(file)
	lines.SetEscapeHTML(false)
	c.OnDenial = func(d deadbolt.Denial) {
		if failed == nil {
			failed = lines.Encode(reportLine{Version: 1, Denial: d})
		}
	}
	return func(result error) error {
		if err := errors.Join(failed, file.Close()); err != nil {
			fmt.Fprintf(os.Stderr, "deadbolt: the report is incomplete: %v\n", err)
		}
		return result
	}, nil
}

type reportLine struct {
	Version int `json:"version"`
	deadbolt.Denial
}

// createReport follows no link that an earlier command could have planted, to
// have this process overwrite its target: none at the file's own name, and none
// that leads out of the project.
func createReport(path, project string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_TRUNC | os.O_APPEND
	path, pathErr := filepath.Abs(path)
	project, projectErr := filepath.Abs(project)
	if err := errors.Join(pathErr, projectErr); err != nil {
		return nil, err
	}
	descriptor := slices.Contains([]string{"/dev", "/dev/fd", "/proc/self/fd"}, filepath.Dir(path))
	if info, err := os.Lstat(path); err == nil && info.Mode()&os.ModeSymlink != 0 && !descriptor {
		return nil, fmt.Errorf("%s is a symbolic link", path)
	}
	for _, dir := range [...]string{project, fspath.Real(project)} {
		if rel, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rel) && !descriptor && dir != "/" {
			root, err := os.OpenRoot(dir)
			if err != nil {
				return nil, err
			}
			defer root.Close()
			return root.OpenFile(rel, flags, 0o666)
		}
	}
	return os.OpenFile(path, flags, 0o666)
}
