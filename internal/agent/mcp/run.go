package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/approve"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// The shell tells its last working directory on a descriptor. The prelude
// shares the command's first line, so that line numbers in errors stay true.
const (
	dirDescriptor = 9
	prelude       = `trap '{ pwd -P >&9; } 2>/dev/null' EXIT; `
)

// run carries out one job. An error means that the command did not start. The result
// of a background command is left for shell_output.
func (s *server) run(j *job) (*result, error) {
	loaded, err := sandbox.Load(s.options)
	if err != nil {
		return nil, fmt.Errorf("deadbolt: %w", err)
	}
	t := newTask(j)
	var lastDir clip
	var streams pipes
	files, err := streams.open(t, &lastDir)
	if err == nil && j.input.Background {
		err = s.tasks.add(t)
	}
	if err != nil {
		streams.close(0)
		return nil, fmt.Errorf("deadbolt: %w", err)
	}
	dir := s.startDir(loaded, &t.notices)
	run, err := approve.Start(j.ctx, loaded, approve.Command{
		Request: approve.Request{Script: j.input.Command, Dir: dir, Escape: j.input.Escape, Flags: s.options.Flags},
		With:    sandbox.Command{Files: files, Explain: &t.notices, OnDenial: t.deny, Ask: s.hostAsker(j), Agent: "mcp", In: s.session},
		Confirm: j.confirm, Prelude: prelude,
	})
	var exit engine.Exit
	timedOut := func() bool { return errors.Is(context.Cause(j.ctx), errTimedOut) }
	switch {
	case err == nil:
		if t.start(run); j.input.Background {
			j.detached <- &result{ID: t.id, Running: true, Sandboxed: t.sandboxed, Directory: dir, Denials: []denial{}}
		}
		exit, err = run.Wait()
	case errors.Is(err, context.Canceled) && timedOut():
		exit, err = engine.Exit{Signal: syscall.SIGKILL}, nil
		fallthrough
	default:
		s.tasks.remove(t)
	}
	// A daemon that an unconfined command started may hold a pipe for good.
	const grace = 2 * time.Second
	if t.sandboxed {
		streams.close(0)
	} else {
		streams.close(grace)
	}
	t.end(exit, err, exit.Signal != 0 && timedOut())
	if j.input.Background && run != nil {
		return &result{}, nil
	} else if err != nil {
		return nil, fmt.Errorf("deadbolt: %w", err)
	}
	r := t.take()
	told, _ := lastDir.take()
	r.Directory = s.moved(dir, strings.TrimSuffix(told, "\n"))
	return r, nil
}

// startDir goes back to the project if the last directory cannot be entered.
func (s *server) startDir(loaded *sandbox.Project, notices io.Writer) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dir == s.options.Project {
		return s.dir
	}
	resolved, err := filepath.EvalSymlinks(s.dir)
	if err == nil {
		_, err = os.Stat(resolved + "/.")
	}
	// The sandbox has its own /proc and /dev, where the path means something else.
	private := policy.Within(resolved, "/proc") || policy.Within(resolved, "/dev") && !policy.Within(resolved, s.options.Project)
	if err != nil || private || !loaded.Policy.Matcher().Read(resolved).Allowed() {
		fmt.Fprintf(notices, "deadbolt: cannot go back into %s, so this ran in the project\n", report.Escape(s.dir))
		s.dir = s.options.Project
	}
	return s.dir
}

// moved records a cd, and returns where the next command will start. The
// command chooses that path, so it never decides what may be written.
func (s *server) moved(from, to string) string {
	const longestPath = 4096
	s.mu.Lock()
	defer s.mu.Unlock()
	if to != from && filepath.IsAbs(to) && len(to) < longestPath {
		s.dir = to
	}
	return s.dir
}

func (j *job) confirm(ctx context.Context, p approve.Plan) (bool, error) {
	if !j.canAsk {
		return false, errors.New("this client cannot ask the user: it has no elicitation")
	}
	return j.ask(ctx, approve.Prompt(j.input.Command, p), answerNo, answerYes) == answerYes, nil
}

func (s *server) hostAsker(j *job) func(context.Context, sandbox.Question) sandbox.Answer {
	if j.input.Background { // no call is open to carry a question
		return s.approvedEarlier
	} else if !j.canAsk {
		return nil
	}
	return func(ctx context.Context, q sandbox.Question) sandbox.Answer {
		if q.Request != "" {
			message := strings.TrimSpace("Allow this request from the sandbox?\n  " + report.Escape(q.Request) + "\n  " + report.Escape(q.Reason))
			if j.ask(ctx, message, answerNo, answerYes) == answerYes {
				return sandbox.AllowOnce
			}
			return sandbox.Refuse
		}
		return s.askHost(ctx, j, q.Target)
	}
}

func (s *server) approvedEarlier(_ context.Context, q sandbox.Question) sandbox.Answer {
	if _, ok := s.approved.Load(q.Target); ok && q.Request == "" {
		return sandbox.AllowOnce
	}
	return sandbox.Refuse
}

func (s *server) askHost(ctx context.Context, j *job, target policy.Target) sandbox.Answer {
	if _, ok := s.approved.Load(target); ok {
		return sandbox.AllowOnce
	}
	message := "Allow the sandbox to connect to " + target.String() + "?\n  yes = until this session ends, always = remember it for this project"
	switch j.ask(ctx, message, answerNo, answerYes, answerAlways) {
	case answerYes:
		s.approved.Store(target, true)
		return sandbox.AllowOnce
	case answerAlways:
		return sandbox.AllowAlways
	}
	return sandbox.Refuse
}
