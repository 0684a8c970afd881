package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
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

// run carries out one job. An error means that the command did not start.
func (s *server) run(j *job) (*result, error) {
	loaded, err := sandbox.Load(s.options)
	if err != nil {
		return nil, fmt.Errorf("deadbolt: %w", err)
	}
	var output, lastDir, notices clip
	var streams pipes
	files, err := streams.open(&output, &lastDir)
	if err != nil {
		streams.close()
		return nil, fmt.Errorf("deadbolt: %w", err)
	}
	r := &result{Denials: []denial{}}
	dir := s.startDir(loaded, &notices)
	run, err := approve.Start(j.ctx, loaded, approve.Command{
		Request: approve.Request{Script: j.input.Command, Dir: dir, Escape: j.input.Escape, Flags: s.options.Flags},
		With:    sandbox.Command{Files: files, Explain: &notices, OnDenial: r.add, Ask: s.hostAsker(j), Agent: "mcp"},
		Confirm: j.confirm, Prelude: prelude,
	})
	var exit engine.Exit
	timedOut := func() bool { return errors.Is(context.Cause(j.ctx), errTimedOut) }
	switch {
	case err == nil:
		r.Sandboxed = run.Plan.Sandboxed
		exit, err = run.Wait()
	case errors.Is(err, context.Canceled) && timedOut():
		exit, err = engine.Exit{Signal: syscall.SIGKILL}, nil
	}
	streams.close()
	if err != nil {
		return nil, fmt.Errorf("deadbolt: %w", err)
	}
	r.ExitCode = exit.Code
	if exit.Signal != 0 {
		r.ExitCode, r.TimedOut = 128+int(exit.Signal), timedOut()
	}
	r.Output, r.OmittedBytes = output.text()
	r.Notices, _ = notices.text()
	told, _ := lastDir.text()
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
	if !j.canAsk {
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

// pipes gives a command descriptors whose content is collected.
type pipes struct {
	theirs, ours []*os.File
	copying      sync.WaitGroup
}

// open leaves out this process's own streams, which carry the protocol.
func (p *pipes) open(output, lastDir io.Writer) ([]*os.File, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	p.theirs = append(p.theirs, null)
	for _, to := range [...]io.Writer{output, lastDir} {
		r, w, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		p.ours, p.theirs = append(p.ours, r), append(p.theirs, w)
		p.copying.Go(func() { _, _ = io.Copy(to, r) }) // only the deadline can fail it
	}
	files := make([]*os.File, dirDescriptor+1)
	files[0], files[1], files[2], files[dirDescriptor] = null, p.theirs[1], p.theirs[1], p.theirs[2]
	return files, nil
}

// close does not wait long: a daemon that an unconfined command started may
// hold a pipe for good.
func (p *pipes) close() {
	const grace = 2 * time.Second
	for _, f := range p.theirs {
		f.Close()
	}
	for _, f := range p.ours {
		_ = f.SetReadDeadline(time.Now().Add(grace)) // pipes have deadlines wherever there is a sandbox
	}
	p.copying.Wait()
	for _, f := range p.ours {
		f.Close()
	}
}
