package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

func init() { commands = append(commands, newModeCommand) }

// modeChoice is a change to what is remembered. An empty field is left alone.
type modeChoice struct{ mode, escape string }

// The values of a modeChoice, besides the names of the modes.
const (
	escapeAsk     = "ask"
	escapeRefuse  = "refuse"
	choiceDefault = "default"
)

func newModeCommand() *cobra.Command {
	var choice modeChoice
	var flags policyFlags
	cmd := &cobra.Command{
		Use:   "mode [auto-allow|regular|off|default]",
		Short: "Show or choose how agents' commands are approved",
		Long: `Show or choose, for this project, how gate, mcp and the launchers treat an
agent's commands. On a terminal and with no arguments it is a menu. "default"
forgets the choice and leaves it to the settings. "deadbolt run" always confines.`,
		Example: `  deadbolt mode regular
  deadbolt mode --escape refuse`,
		ValidArgs: []string{"auto-allow", "regular", "off", choiceDefault},
		Args:      cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if choice.mode = args[0]; !slices.Contains(cmd.ValidArgs, choice.mode) {
					return fmt.Errorf("there is no mode %q; choose %s", choice.mode, strings.Join(cmd.ValidArgs, ", "))
				}
			}
			if cmd.Flags().Changed("escape") && !slices.Contains([]string{escapeAsk, escapeRefuse, choiceDefault}, choice.escape) {
				return fmt.Errorf("--escape takes ask, refuse or default, not %q", choice.escape)
			}
			return runMode(cmd, flags.settings(), choice)
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&choice.escape, "escape", "", "`ask` about a command that wants to leave the sandbox, refuse it, or default")
	return cmd
}

func runMode(cmd *cobra.Command, flags settings.Flags, choice modeChoice) error {
	s, err := sandbox.Load(sandbox.Options{Flags: flags})
	if err != nil {
		return err
	}
	for _, line := range s.Notices {
		fmt.Fprintln(cmd.ErrOrStderr(), "deadbolt: "+line)
	}
	host, current := describeHost(s), s.Policy.Commands
	if choice == (modeChoice{}) && term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		choice, err = modeMenu(cmd, describeMode(current)+host)
		switch {
		case errors.Is(err, terminal.ErrNobody):
		case err != nil || choice == modeChoice{}:
			return err
		default:
			host = ""
		}
	}
	if choice != (modeChoice{}) {
		if current, err = choice.remember(s); err != nil {
			return err
		}
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), describeMode(current)+host)
	return err
}

func modeMeaning(m policy.Mode) string {
	return [...]string{
		policy.ModeAutoAllow: "commands run in the sandbox, unasked",
		policy.ModeRegular:   "commands run in the sandbox, after the normal prompts",
		policy.ModeOff:       "NO SANDBOX: commands run unconfined, after the normal prompts",
	}[m]
}

func escapeMeaning(refused bool) (name, meaning string) {
	if refused {
		return escapeRefuse, "no command may ask to leave the sandbox"
	}
	return escapeAsk, "a command may ask to leave the sandbox; you decide each time"
}

func describeMode(c policy.Commands) string {
	escape, meaning := escapeMeaning(c.NoEscape.Value)
	text := fmt.Sprintf("Mode:          %s: %s (%s)\nEscape hatch:  %s: %s (%s)\n",
		c.Mode.Value, modeMeaning(c.Mode.Value), chosenBy(c.Mode.Source), escape, meaning, chosenBy(c.NoEscape.Source))
	for _, e := range c.Excluded {
		text += fmt.Sprintf("Excluded:      %s (%s)\n", report.Escape(e.Value), chosenBy(e.Source))
	}
	return text
}

func chosenBy(s policy.Source) string {
	if s.Scope == policy.ScopeRemembered {
		return "chosen for this project"
	}
	return report.Escape(s.String())
}

// describeHost says which engine works here, and what this host lacks.
func describeHost(s *sandbox.Project) string {
	info, err := approve.Probe(s)
	if e, ok := errors.AsType[*engine.UnavailableError](err); ok {
		outcome := "run unconfined, after the normal prompts"
		if c := s.Policy.Commands; (c.FailIfUnavailable.Value || c.NoEscape.Value) && c.Mode.Value != policy.ModeOff {
			outcome = "are refused"
		}
		return fmt.Sprintf("Engine:        none, so commands %s\nLacks:         %s\nTo fix it:     %s\n", outcome, report.Escape(e.Cause), e.Fix)
	} else if err != nil {
		return "Engine:        cannot start: " + report.Escape(strings.ReplaceAll(err.Error(), "\n  ", "; ")) + "\n"
	}
	text := "Engine:        " + info.Name + "\n"
	for _, weaker := range info.Weaker {
		text += "Weaker here:   " + report.Escape(weaker) + "\n"
	}
	return text
}

func modeMenu(cmd *cobra.Command, text string) (modeChoice, error) {
	var choices []modeChoice
	offer := func(choice modeChoice, name, meaning string) {
		choices = append(choices, choice)
		text += fmt.Sprintf("  %d  %-15s %s\n", len(choices), name, meaning)
	}
	text += "\n"
	for _, m := range [...]policy.Mode{policy.ModeAutoAllow, policy.ModeRegular, policy.ModeOff} {
		offer(modeChoice{mode: m.String()}, m.String(), modeMeaning(m))
	}
	for _, refused := range [...]bool{false, true} {
		name, meaning := escapeMeaning(refused)
		offer(modeChoice{escape: name}, "escape: "+name, meaning)
	}
	offer(modeChoice{choiceDefault, choiceDefault}, choiceDefault, "leave both to the settings")

	t := terminal.Open()
	defer t.Close()
	for text += "\n"; ; text = "" {
		line, err := t.Ask(cmd.Context(), nil, text+fmt.Sprintf("Choose 1 to %d, or Enter to change nothing: ", len(choices)))
		if err != nil || line == "" || line == "q" {
			return modeChoice{}, err
		}
		for i, choice := range choices {
			if line == fmt.Sprint(i+1) || line == choice.mode {
				return choice, nil
			}
		}
	}
}

// remember stores the choice, and takes it back if other settings outrank it:
// it would otherwise come into force unnoticed once they change.
func (c modeChoice) remember(s *sandbox.Project) (policy.Commands, error) {
	var before state.Choices
	err := state.Update(s.Dirs, func(stored *state.Choices) error {
		before = *stored
		c.apply(stored)
		return nil
	})
	if err != nil {
		return policy.Commands{}, err
	}
	loaded, err := s.Settings.Reload()
	if err == nil {
		err = c.outranked(loaded.Policy.Commands)
	}
	if err == nil {
		return loaded.Policy.Commands, nil
	}
	return policy.Commands{}, errors.Join(err, state.Update(s.Dirs, func(stored *state.Choices) error {
		stored.Mode, stored.Escape = before.Mode, before.Escape
		return nil
	}))
}

func (c modeChoice) apply(stored *state.Choices) {
	if c.mode == choiceDefault {
		stored.Mode = ""
	} else if c.mode != "" {
		stored.Mode = c.mode
	}
	if c.escape == choiceDefault {
		stored.Escape = nil
	} else if c.escape != "" {
		stored.Escape = new(c.escape == escapeAsk)
	}
}

func (c modeChoice) outranked(now policy.Commands) error {
	escape, _ := escapeMeaning(now.NoEscape.Value)
	switch {
	case c.mode != "" && c.mode != choiceDefault && c.mode != now.Mode.Value.String():
		return fmt.Errorf("cannot choose the mode %s: settings of a higher rank rule it out; `deadbolt status` lists them", c.mode)
	case c.escape != "" && c.escape != choiceDefault && c.escape != escape:
		return fmt.Errorf("cannot choose --escape %s: allowUnsandboxedCommands is fixed by %s", c.escape, now.NoEscape.Source)
	}
	return nil
}
