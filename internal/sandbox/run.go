package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitwatch"
	"github.com/deadbolt-sandbox/deadbolt/internal/config"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/toolenv"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/scratch"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/hint"
)

// Command is one command to run in a project.
type Command struct {
	Args  []string
	Dir   string     // the project if empty; it grants nothing
	Env   []string   // Dirs.Env if nil; credentials are taken out
	Files []*os.File // by descriptor number; nil is closed

	// Text is the command as its author wrote it, where Args wraps it in more.
	// Explanations and ignoreViolations go by it.
	Text string

	// Agent says in the history who asked for the command: an agent, or a session.
	Agent string

	// Interactive makes the command this process's foreground job: it shares the
	// terminal and gets the signals. Questions go to the terminal unless Ask is set.
	Interactive bool
	Trace       bool

	// In, unless nil, is the session in which the command runs. There it may be given
	// Attributes in the place of this process's, and a Terminal.
	In         Place
	Attributes *posix.Attributes
	Terminal   *Terminal

	Ask      func(context.Context, Question) Answer
	OnDenial func(report.Denial) // once for each distinct denial
	Explain  io.Writer           // gets notices and denials as text
}

func (c Command) written() []string {
	if c.Text != "" {
		return []string{c.Text}
	}
	return c.Args
}

// Process is a started command.
type Process interface {
	// Signal sends a signal to the command; SIGKILL also ends what it started.
	Signal(syscall.Signal) error
	// Wait returns when the command has ended and everything has been reported. It is
	// called once.
	Wait() (engine.Exit, error)
}

// Run is a command with what serves it.
type Run struct {
	session *Project
	command Command
	spec    engine.Spec

	memos    memos
	prepared config.Prepared
	enforced *policy.Policy // the final policy, once an engine has been chosen

	hints      *hint.Command
	report     report.Collector
	memory     memory
	history    history
	holder     *holder
	endHolding func(failed bool) (tell func())
	keyring    *keyring
	names      *proxy.Names
	hosts      *hostRules
	proxy      *proxy.Proxy
	terminal   *terminal.Terminal
	follower   *terminal.Follower

	git gitwatch.Watch

	started chan struct{} // closed once process is set, or will never be
	process engine.Process
	restore func()   // see keepToolsWorking
	cleanUp []func() // run in reverse
}

// Start runs c in a sandbox. If ctx ends first, it is killed with all that it started.
func (s *Project) Start(ctx context.Context, c Command) (Process, error) {
	if len(c.Args) == 0 {
		return nil, errors.New("no command to run")
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if c.In != nil {
		return Foreground(c, func(c Command) (Process, error) { return c.In.Exec(ctx, s, c) })
	}
	r, err := s.StartAlone(ctx, c)
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (s *Project) newRun(c Command, k *keyring, names *proxy.Names) *Run {
	r := &Run{session: s, command: c, keyring: k, names: names, memory: newMemory(s.Dirs), started: make(chan struct{})}
	r.hints = s.hintsFor(c)
	r.report = report.Collector{
		Out: terminal.Survivable(c.Explain), Each: r.denied, Refine: r.hints.Refine, Anyway: r.hints.ShowsAnyway,
		Muted: report.Muted(s.Policy.Muted, strings.Join(c.written(), " ")),
	}
	for _, line := range s.Notices {
		r.report.Notice(line)
	}
	return r
}

// StartAlone runs c in a sandbox of its own, which ends with it.
func (s *Project) StartAlone(ctx context.Context, c Command) (*Run, error) {
	r := s.newRun(c, new(keyring), nil)
	r.holder = new(holder)
	r.onClose(r.keyring.close)
	err := r.prepare()
	if r.follower != nil {
		r.follower.Ready()
	}
	if err == nil {
		err = r.launch(startEngine)
	}
	close(r.started)
	if err != nil {
		r.close()
		return nil, err
	}
	if r.follower != nil {
		r.follower.Follow(r.process)
	}
	stop := context.AfterFunc(ctx, func() { _ = r.process.Kill() }) // fails only if it has ended
	r.onClose(func() { stop() })
	return r, nil
}

// launch starts the prepared command, with a record of its changes.
func (r *Run) launch(start func(engine.Spec) (engine.Process, error)) (err error) {
	r.onClose(r.history.release) // after the last held change has been settled
	if r.endHolding, err = r.beginHolding(); err != nil {
		return err
	}
	r.history.attach(&r.spec, r.command)
	r.restore = r.keepToolsWorking()
	if r.process, err = start(r.spec); err != nil {
		r.restore()
		r.endHolding(true)
		r.history.discard()
	}
	return err
}

func (r *Run) onClose(f func()) { r.cleanUp = append(r.cleanUp, f) }

func (r *Run) close() {
	for _, f := range slices.Backward(r.cleanUp) {
		f()
	}
	r.cleanUp = nil
}

// prepare fills in the spec and starts what serves it.
func (r *Run) prepare() error {
	s, c := r.session, r.command
	r.spec = engine.Spec{
		Policy: s.Policy, Dirs: s.Dirs, Trace: c.Trace, Final: r.final, Origin: s.origin, Loaded: s.loaded,
		Command: engine.Command{ID: 1, Args: c.Args, Files: c.Files, Makes: r.hints.Makes, Deny: r.report.Add, Notice: r.report.Notice},
	}
	r.spec.Resources = engine.Resources{Memory: s.Policy.Resources.Memory.Value, Processes: s.Policy.Resources.Processes.Value}
	if c.Interactive {
		r.terminal = terminal.Open()
		r.spec.Job = r.terminal.Job(c.Files)
		r.follower = r.terminal.Catch(r.spec.Job)
		r.onClose(r.terminal.Close)
		r.onClose(r.follower.Close)
	}
	if err := r.prepareDir(); err != nil {
		return err
	}
	release, err := scratch.Hold(s.Dirs)
	if err != nil {
		return err
	}
	r.onClose(release)
	r.onClose(r.inspectGit)
	if err := r.prepareEnv(); err != nil {
		return err
	}
	inspect, err := r.prepareInspection()
	if err != nil {
		return err
	}
	return r.prepareNetwork(inspect)
}

func (r *Run) final(can policy.Abilities) *policy.Policy {
	r.enforced = r.memos.final(&r.session.Config, can, r.prepared)
	r.watchGit(can)
	return r.enforced
}

func (r *Run) prepareDir() error {
	s := r.session
	r.spec.Dir = s.Dirs.Project
	if r.command.Dir != "" {
		dir, err := filepath.Abs(r.command.Dir)
		if err == nil {
			r.spec.Dir, err = filepath.EvalSymlinks(dir)
		}
		if err != nil {
			return fmt.Errorf("find the working directory: %w", err)
		}
	}
	if v := s.Policy.Matcher().Read(r.spec.Dir); !v.Allowed() && !s.Policy.SRT {
		d := report.ForPath(report.KindRead, r.spec.Dir, s.Dirs.Home, v)
		return fmt.Errorf("cannot work in %s, which is hidden: %s (%s); start elsewhere, or list it under allowRead",
			report.Escape(d.Target), report.Escape(d.Rule), report.Escape(d.Source))
	}
	return nil
}

func (r *Run) prepareEnv() error {
	s, p := r.session, r.spec.Policy
	env := r.command.Env
	if env == nil {
		env = s.Dirs.Env
	}
	// The tools' variables build on the command's own.
	forTools := s.Dirs
	forTools.Env = env
	tools, err := r.memos.prepareTools(forTools, p)
	if err != nil {
		return err
	}
	r.prepared.Tools, r.spec.Replace = tools, maps.Clone(tools.Replace)
	r.spec.Caches = func(final *policy.Policy, env []string) ([]string, map[string][]byte, error) {
		dirs := s.Dirs
		dirs.Env = env
		caches, err := r.memos.findCaches(dirs, final, r.forTools().Needs())
		return caches.Env, caches.Replace, err
	}
	added := append(slices.Clip(tools.Env), engine.Marker+"=1")
	if !sameFolder(forTools.Getenv("PWD"), r.spec.Dir) {
		added = append(added, "PWD="+r.spec.Dir)
	}
	r.spec.Env = engine.MergeEnv(toolenv.Filter(env, p), added)
	return nil
}

func (r *Run) forTools() toolenv.Command {
	return toolenv.Command{Text: strings.Join(r.command.written(), " "), UsersEnv: r.session.Dirs.Env, InSession: r.command.In != nil}
}

// sameFolder keeps a $PWD that reaches dir through links, as a shell would.
func sameFolder(pwd, dir string) bool {
	if pwd == dir {
		return true
	}
	resolved, err := filepath.EvalSymlinks(pwd)
	return err == nil && resolved == dir
}

func (r *Run) denied(d report.Denial) {
	r.memory.denied(d)
	r.history.denied(d)
	r.git.Denied(d)
	if r.command.OnDenial != nil {
		r.command.OnDenial(d)
	}
}

// Signal sends a signal to the command.
func (r *Run) Signal(sig syscall.Signal) error {
	if sig == syscall.SIGKILL {
		return r.process.Kill()
	}
	return r.process.Signal(sig)
}

// Wait returns when the command and all it started have ended and everything
// has been reported. It is called once.
func (r *Run) Wait() (engine.Exit, error) {
	if reaper, ok := r.process.(engine.Reaper); ok {
		defer reaper.Reap()
	}
	exit, err := r.process.Wait()
	r.close()
	r.conclude(exit, err)
	return exit, err
}

// conclude reports on a command whose own process has ended.
func (r *Run) conclude(exit engine.Exit, err error) (failed bool) {
	failed = err != nil || exit.Code != 0 || exit.Signal != 0
	if err == nil {
		r.explainExit(exit, failed)
	}
	if err := r.memory.failure(); err != nil {
		r.report.Notice(err.Error())
	}
	r.restore()
	tellWaiting := r.endHolding(failed)
	lastLines := r.history.ended(exit, err)
	r.report.Finish(failed || r.command.Trace)
	tellWaiting()
	last := report.Collector{Out: r.report.Out}
	for _, line := range lastLines {
		last.Notice(line)
	}
	return failed
}
