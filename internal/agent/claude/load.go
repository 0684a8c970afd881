package claude

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// environment returns the pinned environment, with its secrets from current.
func (p pins) environment(current environment) environment {
	env := slices.Clone(p.Env)
	for _, name := range p.Secrets {
		if value, ok := current.lookup(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (p pins) options(current environment) sandbox.Options {
	return sandbox.Options{
		Project: p.Project,
		Env:     p.environment(current),
		Flags:   settings.Flags{Settings: p.Settings, AllowWrite: p.AllowWrite, DenyWrite: p.DenyWrite},
	}
}

// load reads the settings afresh, so that a grant or a change of mode applies
// to the next command.
func (r run) load() (*sandbox.Session, error) { return sandbox.Load(r.options(r.env)) }

// record logs a decision about a command, of which the log keeps the first word.
func record(s *sandbox.Session, event state.Event, command, rule string) {
	entry := state.Entry{Event: event, Kind: report.KindExec, Target: command, Rule: rule}
	if err := state.NewLog(s.Site).Add(entry); err != nil {
		fmt.Fprintln(os.Stderr, "deadbolt: could not write the log:", err)
	}
}

// checkHost tries the engine and notes what the user should hear at the start.
// It fails if no command could run.
func (p *pins) checkHost(s *sandbox.Session) error {
	p.Notices = append(p.Notices, s.Notices...)
	p.Notices = append(p.Notices, blanketAsks(s.Policy.Commands)...)
	_, err := approve.Probe(s)
	p.EngineWorks = err == nil
	_, unavailable := errors.AsType[*engine.UnavailableError](err)
	switch rules := s.Policy.Commands; {
	case rules.Mode.Value == policy.ModeOff:
		p.Notices = append(p.Notices, "the mode is off ("+report.Escape(rules.Mode.Source.String())+"): commands run unconfined")
	case !unavailable:
		return err
	case rules.FailIfUnavailable.Value:
		return fmt.Errorf("failIfUnavailable is true (%s): %w", rules.FailIfUnavailable.Source, err)
	case rules.NoEscape.Value:
		return fmt.Errorf("allowUnsandboxedCommands is false (%s): %w", rules.NoEscape.Source, err)
	default:
		p.Notices = append(p.Notices, "commands will ask, and run unconfined: "+err.Error())
	}
	return nil
}

// blanketAsks warns of the rules that undo auto-allow, since in Claude Code a
// hook's approval does not outrank an ask rule.
func blanketAsks(c policy.Commands) (notices []string) {
	for _, rule := range c.Ask {
		// Claude Code does not read deadbolt's own files.
		own := strings.TrimPrefix(filepath.Base(filepath.Dir(rule.Source.File)), ".") == "deadbolt"
		if c.Mode.Value == policy.ModeAutoAllow && !own && (rule.Value == "Bash" || rule.Value == "Bash(*)") {
			notices = append(notices, "Claude Code will ask about every command, because of the ask rule "+rule.Value+
				" ("+report.Escape(rule.Source.String())+"): remove it for auto-allow to work")
		}
	}
	return notices
}

// status is the answer to /deadbolt: `deadbolt status`, with what this run adds.
func (r run) status(ctx context.Context) string {
	self, err := os.Executable()
	if err != nil {
		return "deadbolt: " + err.Error()
	}
	cmd := exec.CommandContext(ctx, self, "status")
	for _, source := range r.Settings {
		cmd.Args = append(cmd.Args, "--settings="+source)
	}
	for _, dir := range r.AllowWrite {
		cmd.Args = append(cmd.Args, "--allow-write="+dir)
	}
	cmd.Dir, cmd.Env = r.Project, r.environment(r.env)
	out, err := cmd.CombinedOutput()
	if err != nil {
		out = fmt.Appendf(out, "deadbolt status: %v", err)
	}
	return strings.Join([]string{
		"answered by deadbolt\n", string(bytes.TrimSpace(out)), "",
		"To change the mode, run `deadbolt mode` in another terminal in this project, or ask Claude to run",
		"`deadbolt mode auto-allow`, `regular` or `off`. It applies from the next command.",
	}, "\n")
}
