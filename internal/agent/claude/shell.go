package claude

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn/early"
)

// Shell is the shell prefix. args is the whole command line: the link, and the
// script. It takes over the process: it sets its environment, and where the
// script runs outside the sandbox it becomes the shell and does not return.
func Shell(ctx context.Context, args []string) (engine.Exit, error) {
	r, err := openRun(args[0], os.Environ())
	if err != nil {
		return engine.Exit{}, err
	}
	if len(args) != 2 {
		return engine.Exit{}, fmt.Errorf("expected one script from Claude Code, got %d arguments", len(args)-1)
	}
	text := args[1]
	if fromHarness(text, r.Temp, r.env) {
		// Without a prefix, Claude Code gives these to the same shell.
		return engine.Exit{}, become("/bin/sh", text, r.env)
	}
	if err := r.adoptEnvironment(); err != nil {
		return engine.Exit{}, err
	}
	s, err := r.load()
	if err != nil {
		return engine.Exit{}, err
	}
	sc := parseScript(text, r.Temp)
	if id, found := sc.ticketID(); found {
		return engine.Exit{}, r.leave(s, sc, id)
	}
	if s.Policy.Commands.Mode.Value == policy.ModeOff {
		// The user's own ! commands pass no hook, and so have no ticket.
		return engine.Exit{}, become(r.Shell, text, r.commandEnv(s.Policy))
	}
	return r.confine(ctx, s, sc)
}

// adoptEnvironment keeps a project's variables, such as SSL_CERT_FILE, from the
// libraries that read the process's own.
func (r run) adoptEnvironment() error {
	os.Clearenv()
	for _, entry := range r.environment(r.env) {
		if name, value, _ := strings.Cut(entry, "="); name != "" {
			if err := os.Setenv(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// commandEnv is the environment of the agent's commands, inside or outside.
func (r run) commandEnv(p *policy.Policy) environment {
	secrets := slices.DeleteFunc(clientSecrets(), func(name string) bool {
		return slices.ContainsFunc(p.Env.Pass, func(e policy.Entry) bool { return e.Value == name })
	})
	// A Claude Code that the command starts must not take this run's for its own.
	ours := []string{prefixVariable, "CLAUDE_CODE_TMPDIR"}
	return r.env.without(slices.Concat(secrets, ours, r.Blanked)...)
}

// leave runs a script outside the sandbox, if its ticket is for just that.
func (r run) leave(s *sandbox.Session, sc script, id string) error {
	t, err := r.redeem(id)
	if err != nil {
		return &engine.ExecError{Name: "refused", Cause: "this command's ticket has been used or withdrawn: send the command again"}
	}
	body, same := sc.swap(t.Command, t.Run)
	if !same {
		return &engine.ExecError{Name: "refused", Cause: "the command has changed since its ticket was issued: send it again"}
	}
	if t.Route == permission.RouteOwn.String() {
		// Nothing that a project sets may change which state deadbolt works on.
		return become("/bin/sh", "exec"+nullInput+"\n"+t.Run, s.Site.Env)
	}
	record(s, state.EventApproved, t.original(), "outside the sandbox ("+t.Route+")")
	if sc.cwdFile != "" {
		body += recordCwd + quote(sc.cwdFile)
	}
	return become(r.Shell, body, r.commandEnv(s.Policy))
}

func become(shell, text string, env []string) error {
	early.Discard()
	return &os.PathError{Op: "run", Path: shell, Err: syscall.Exec(shell, []string{shell, "-c", text}, env)}
}
