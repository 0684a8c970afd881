package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// Load returns the settings as they are now, so that a grant or a change of mode applies to
// the next command.
func (l *Launch) Load() (*sandbox.Project, error) {
	options := l.Options
	l.mu.Lock()
	options.Agent.Write = slices.Clone(l.scratch)
	l.mu.Unlock()
	load := sandbox.Load
	if l.session != nil {
		load = l.session.Load
	}
	s, err := load(options)
	if err == nil {
		s.Notices = nil // they were shown at the start
	}
	return s, err
}

// AddScratch lets commands write a folder from now on.
func (l *Launch) AddScratch(dir string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.scratch, dir) {
		l.scratch = append(l.scratch, dir)
	}
}

// Survey loads the settings as each command will and tries the engine, so that a
// fault stops the launch and not the first command. It does so once, by the
// Options as they are then.
func (l *Launch) Survey() (*sandbox.Project, error) {
	if l.surveyed != nil {
		return l.surveyed, nil
	}
	options := l.Options
	options.Interactive = l.Interactive
	s, err := sandbox.Load(options)
	if err != nil {
		return nil, err
	}
	l.Notices = append(l.Notices, s.Notices...)
	if err := l.checkHost(s); err != nil {
		return nil, err
	}
	l.surveyed = s
	return s, nil
}

// checkHost fails if no command could run.
func (l *Launch) checkHost(s *sandbox.Project) error {
	info, err := approve.Probe(s)
	if l.Confined() && err == nil && !info.Guard && runtime.GOOS == "linux" {
		l.Notices = append(l.Notices, "without the guard, "+l.Agent.Title+" cannot make a file beside its configuration, as it may to renew its login: deadbolt doctor says what this host lacks")
	}
	l.engineWorks = err == nil
	_, unavailable := errors.AsType[*engine.UnavailableError](err)
	rules := s.Policy.Commands
	off, source := rules.Mode.Value == policy.ModeOff, report.Escape(rules.Mode.Source.String())
	switch {
	case off && l.Confined():
		return errors.New("the mode is off (" + source + "), so commands would run unconfined\n  to fix it: deadbolt mode auto-allow")
	case off:
		l.Notices = append(l.Notices, "the mode is off ("+source+"): commands run unconfined")
	case !unavailable || l.Confined():
		return err
	case rules.FailIfUnavailable.Value:
		return fmt.Errorf("failIfUnavailable is true (%s): %w", rules.FailIfUnavailable.Source, err)
	case rules.NoEscape.Value:
		return fmt.Errorf("allowUnsandboxedCommands is false (%s): %w", rules.NoEscape.Source, err)
	default:
		l.Notices = append(l.Notices, "commands will need approval, and run unconfined: "+err.Error())
	}
	return nil
}

// Start runs c in the launch's session, for the caller of r. Unless c has its own,
// it gets the caller's descriptors.
func (l *Launch) Start(ctx context.Context, s *sandbox.Project, r remote.Request, c sandbox.Command) (remote.Process, error) {
	if c.Files == nil {
		c.Files = r.Files
	}
	c.Dir, c.Env, c.Agent = r.Dir, l.CommandEnv(s, r.Env), l.Agent.Name
	c.In, c.Attributes = l.session, &r.Attributes
	part := joinTerminal(&c)
	p, err := s.Start(ctx, c)
	if err != nil {
		part()
		return nil, err
	}
	return finally{p, part}, nil
}

// finally is a process with something to do when it has ended, however that came about.
type finally struct {
	remote.Process
	do func()
}

func (f finally) Wait() (engine.Exit, error) {
	defer f.do()
	return f.Process.Wait()
}

// CommandEnv returns the environment of a command, inside the sandbox or outside,
// from the one that the agent gave it.
func (l *Launch) CommandEnv(s *sandbox.Project, env Env) Env {
	if l.Confined() {
		env = l.unconfinedEnv(env)
	}
	secrets := slices.DeleteFunc(slices.Clone(l.Agent.Secrets), func(name string) bool {
		return slices.ContainsFunc(s.Policy.Env.Pass, func(e policy.Entry) bool { return e.Value == name })
	})
	return l.HelperEnv(env.Without(slices.Concat(secrets, l.Private)...))
}

// HelperEnv returns env with no shims on its PATH.
func (l *Launch) HelperEnv(env Env) Env {
	if path, set := env.Lookup("PATH"); set {
		return env.With(map[string]string{"PATH": l.withoutShims(path)})
	}
	return env
}

func (l *Launch) withoutShims(path string) string {
	return strings.Join(slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool { return dir == l.Path(shimFolder) || dir == l.backstops() }), ":")
}

// Record logs a decision about a command, of which the log keeps the first word.
func Record(s *sandbox.Project, event state.Event, command, rule string) {
	entry := state.Entry{Event: event, Kind: report.KindExec, Target: command, Rule: rule}
	if err := state.NewLog(s.Dirs).Add(entry); err != nil {
		fmt.Fprintln(os.Stderr, "deadbolt: could not write the log:", err)
	}
}
