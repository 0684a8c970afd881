package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/explain"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

func init() {
	commands = append(commands, newSRTCommand)
	links["srt"] = func(args []string) error {
		cmd := newSRTCommand()
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.CompletionOptions.DisableDefaultCmd = true
		cmd.SetArgs(args[1:])
		return cmd.Execute()
	}
}

type srtFlags struct {
	settings, script string
	control          int
	debug, version   bool
}

func newSRTCommand() *cobra.Command {
	var f srtFlags
	cmd := &cobra.Command{
		Use:   "srt [flags] [--] COMMAND [ARG...]",
		Short: "Run a command with the flags, settings and defaults of srt",
		Long: `Stand in for @anthropic-ai/sandbox-runtime; a link named srt does the same.
Only its settings file counts, not Claude Code's. The working directory is not
writable unless listed, nothing is hidden unless listed, and nobody is asked.`,
		Example: `  deadbolt srt -s srt-settings.json npm test
  deadbolt srt -c 'curl -s https://example.com | wc -c'`,
		DisableFlagsInUseLine: true,
		Args:                  cobra.ArbitraryArgs,
		RunE:                  f.run,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVarP(&f.settings, "settings", "s", "", "read `FILE` in place of ~/.srt-settings.json")
	flags.StringVarP(&f.script, "command", "c", "", "run `SCRIPT` with bash, or with sh where there is no bash")
	flags.IntVar(&f.control, "control-fd", 0, "read new host lists, as JSON lines, from the descriptor `FD`")
	flags.BoolVarP(&f.debug, "debug", "d", false, "print the rules in force, and every denial")
	flags.BoolVarP(&f.version, "version", "V", false, "print deadbolt's version")
	return cmd
}

func (f *srtFlags) run(cmd *cobra.Command, args []string) (err error) {
	given := cmd.Flags().Changed
	switch {
	case f.version:
		fmt.Println(version())
		return nil
	case len(args) == 0 && !given("command"):
		return errors.New("srt needs a command, or -c and a script")
	}
	var control *os.File
	if given("control-fd") {
		if control, err = openControl(f.control); err != nil {
			return fmt.Errorf("--control-fd %d: %w", f.control, err)
		}
	}
	flags := settings.Flags{SRT: true, SandboxOnly: true}
	if given("settings") {
		flags.Settings = []string{f.settings}
	}
	s, err := sandbox.Load(sandbox.Options{Flags: flags})
	if err != nil {
		return err
	}
	if f.debug {
		a, err := explain.New(s)
		if err != nil {
			return err
		}
		rules := a.Status()
		rules.Expand = true
		fmt.Fprint(os.Stderr, rules.Text())
	}
	text := f.script
	if given("command") {
		args = []string{shell.Find(), "-c", "--", f.script}
	} else {
		text, args = strings.Join(args, " "), throughShell(args)
	}
	run, err := s.StartAlone(cmd.Context(), sandbox.Command{
		Args: args, Text: text, Env: srtEnv(s), Files: append([]*os.File{os.Stdin, os.Stdout, os.Stderr}, namedDescriptors(args)...),
		Interactive: true, Trace: f.debug, Explain: os.Stderr,
		Ask: func(context.Context, sandbox.Question) sandbox.Answer { return sandbox.Refuse },
	})
	if err != nil {
		return err
	}
	return waitLikeSRT(run, s.Settings, control)
}

// throughShell lets a command be a built-in or start with assignments, as under
// srt. The shell expands none of the arguments.
func throughShell(args []string) []string {
	if name, _, assigns := strings.Cut(args[0], "="); assigns && !strings.Contains(name, "/") {
		args = append([]string{"env"}, args...)
	}
	return append([]string{shell.Find(), "-c", `"$@"`, "srt"}, args...)
}

func waitLikeSRT(run *sandbox.Run, loaded *settings.Result, control *os.File) error {
	dead := make(chan error, 1)
	if control != nil {
		go func() {
			if err := followControl(control, run, loaded); err != nil {
				dead <- err
				_ = run.Signal(syscall.SIGKILL) // fails only if it has ended
			}
		}()
	}
	exit, err := run.Wait()
	switch {
	case err != nil:
		return err
	case len(dead) > 0:
		return fmt.Errorf("--control-fd failed before its first update, so the command was stopped: %w", <-dead)
	case exit.Signal != 0:
		return status(128 + int(exit.Signal))
	}
	return status(exit.Code)
}

// followControl applies each line of control. It returns an error only if the
// channel failed before any update: the rules may then not be the caller's.
func followControl(control *os.File, run *sandbox.Run, loaded *settings.Result) error {
	say := func(text string) { fmt.Fprintln(os.Stderr, "deadbolt: "+report.Escape(text)) }
	lines := bufio.NewScanner(control)
	lines.Buffer(nil, jsonc.MaxSize+2)
	updated := false
	for lines.Scan() {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		next, err := loaded.Update("--control-fd", lines.Bytes())
		if err == nil {
			err = run.SetHostRules(next.Policy.Network)
		}
		if err != nil {
			say("kept the earlier rules: " + err.Error())
			continue
		}
		updated = true
		for _, line := range next.Notices {
			say(line)
		}
	}
	if lines.Err() != nil && updated {
		say("--control-fd failed, so the last rules stay: " + lines.Err().Error())
		return nil
	}
	return lines.Err()
}

// srtEnv adds the variable by which programs recognise srt, and its safe
// directories after any git configuration that the environment already has.
func srtEnv(s *sandbox.Project) []string {
	added := []string{"SANDBOX_RUNTIME=1"}
	if dirs := s.Settings.SafeDirectories; len(dirs) > 0 {
		count := 0
		_, _ = fmt.Sscan(s.Dirs.Getenv("GIT_CONFIG_COUNT"), &count) // unset means none
		for _, dir := range dirs {
			added = append(added, fmt.Sprintf("GIT_CONFIG_KEY_%d=safe.directory", count), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, dir))
			count++
		}
		added = append(added, fmt.Sprint("GIT_CONFIG_COUNT=", count))
	}
	return engine.MergeEnv(s.Dirs.Env, added)
}
