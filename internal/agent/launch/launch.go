package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch/client"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/held"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/session"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// Launch is one run of an agent. Its exported fields are Prepare's to set, and
// do not change afterwards.
type Launch struct {
	Agent   Agent
	Program Installed
	Dirs    project.Dirs

	Args []string // for the agent
	Env  Env      // likewise

	// Options loads the settings, anew for each command.
	Options sandbox.Options

	// Interactive says that the agent will show its dialogs.
	Interactive bool

	// Prompts says that the agent itself asks about each command that no rule of
	// its own allows.
	Prompts bool

	// Private names the variables that only the agent should have.
	Private []string

	// Notes lists the folders in which the model keeps plans and memories. File tools
	// may write Markdown there.
	Notes []string

	// Needs is what the agent's own process must have when it is confined.
	Needs Needs

	// Notices is for the user. What is left in it is printed when the agent starts.
	Notices []string

	Tickets Tickets

	confined    *confinement // nil unless the agent itself is
	folder      string
	session     *session.Owner
	handlers    map[string]remote.Handler // by the name of the link
	broken      error                     // of filling the folder
	engineWorks bool
	surveyed    *sandbox.Project
	cleanUp     []func() error // run in reverse

	mu      sync.Mutex
	scratch []string
}

// Run runs the agent with args in the working directory, on this process's
// standard streams, and returns how it ended.
func Run(ctx context.Context, a Agent, args []string) (engine.Exit, error) {
	return run(ctx, &Launch{Agent: a, Args: args})
}

func run(ctx context.Context, l *Launch) (_ engine.Exit, err error) {
	l.Env, l.handlers = os.Environ(), map[string]remote.Handler{}
	l.Interactive = term.IsTerminal(int(os.Stdout.Fd()))
	if l.Dirs, err = project.Find("", l.Env); err != nil {
		return engine.Exit{}, err
	}
	if err := l.findProgram(ctx); err != nil {
		return engine.Exit{}, err
	}
	l.Options = sandbox.Options{Project: l.Dirs.Project, Env: l.Env, Flags: settings.Flags{DenyWrite: []string{l.Program.Path}}}

	// From here on a signal must not keep the folder from being removed.
	signals := make(chan os.Signal, 8)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	defer signal.Stop(signals)
	defer func() {
		for _, f := range slices.Backward(l.cleanUp) {
			err = errors.Join(err, f())
		}
	}()
	if err := l.prepare(ctx); err != nil {
		return engine.Exit{}, err
	}
	if err := l.serve(ctx); err != nil {
		return engine.Exit{}, err
	}
	for _, notice := range l.Notices {
		fmt.Fprintln(os.Stderr, "deadbolt:", notice)
	}
	defer l.recallHeld()
	if l.Confined() {
		return l.runConfined(ctx)
	}
	cmd := exec.Command(l.Program.Path, l.Args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = l.Env, os.Stdin, os.Stdout, os.Stderr
	return supervise(cmd, signals)
}

// recallHeld tells the user, who may never have read what the model was told.
func (l *Launch) recallHeld() {
	if n := held.Count(l.Dirs); n > 0 {
		fmt.Fprint(os.Stderr, "deadbolt: "+held.Counted(n)+" for your review\n"+report.HeldRemedy)
	}
}

func (l *Launch) findProgram(ctx context.Context) (err error) {
	a := l.Agent
	if l.Program, err = a.Find(ctx, l.Env); err != nil {
		return err
	}
	switch age := a.Compare(l.Program.Version); {
	case age < 0:
		return fmt.Errorf("%s is version %s, and %s %s or later is needed\n  to fix it: %s", l.Program.Path, l.Program.Version, a.Title, a.Tested, a.Install())
	case age > 0:
		l.Notices = append(l.Notices, fmt.Sprintf("%s %s is newer than %s, with which deadbolt was tested", a.Title, l.Program.Version, a.Tested))
	}
	return nil
}

func (l *Launch) prepare(ctx context.Context) error {
	folder, remove, err := newFolder(filepath.Join(l.Dirs.State, l.Agent.Name))
	if err != nil {
		return fmt.Errorf("make a folder for this run: %w", err)
	}
	l.folder = folder
	l.Defer(remove)
	if l.Confined() {
		l.confined.start = l.Handle(client.Start, l.startAgent)
	}
	if err := l.Agent.Prepare(ctx, l); err != nil {
		return err
	}
	s, err := l.Survey()
	if err != nil {
		return err
	}
	if s.Policy.Grants()(fspath.Real(l.Program.Path)) && !l.Confined() {
		l.Notices = append(l.Notices, l.Agent.Title+" is installed where commands can change its code, which runs outside the sandbox\n  to fix it: "+l.Agent.Install())
	}
	return l.broken
}

// Defer has f called when the agent has ended, or has failed to start.
func (l *Launch) Defer(f func() error) { l.cleanUp = append(l.cleanUp, f) }

// Setenv sets a variable for the agent.
func (l *Launch) Setenv(name, value string) { l.Env = l.Env.With(map[string]string{name: value}) }

// Mode returns the mode at the start.
func (l *Launch) Mode() (policy.Mode, error) {
	s, err := l.Survey()
	if err != nil {
		return 0, err
	}
	return s.Policy.Commands.Mode.Value, nil
}

// serve answers the links until the agent has ended. Then it ends their commands.
func (l *Launch) serve(ctx context.Context) error {
	listener, err := remote.Listen(l.Path(client.Socket))
	if err != nil {
		return fmt.Errorf("make this run's socket: %w", err)
	}
	l.session = session.Own(l.Dirs, l.Agent.Name)
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() { remote.Serve(ctx, listener, l.dispatch) })
	l.Defer(func() error {
		err := listener.Close()
		cancel()
		serving.Wait()
		l.session.Close()
		return err
	})
	return nil
}

func (l *Launch) dispatch(ctx context.Context, r remote.Request) (remote.Process, error) {
	if len(r.Args) == 0 || l.handlers[r.Args[0]] == nil {
		return nil, errors.New("this program is not one of the launcher's")
	}
	handler := l.handlers[r.Args[0]]
	r.Args = r.Args[1:]
	return handler(ctx, r)
}

// Refused prints why a command does not run, and gives it the status for that.
func Refused(stderr io.Writer, why string) (remote.Process, error) {
	const status = 126
	fmt.Fprintln(stderr, "deadbolt: refused: "+why)
	return remote.Ended{Code: status}, nil
}

// supervise runs the agent in this process's group, so that the terminal's
// keys reach it directly, and passes on the signals that were meant for both.
func supervise(cmd *exec.Cmd, signals <-chan os.Signal) (engine.Exit, error) {
	if err := cmd.Start(); err != nil {
		return engine.Exit{}, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case sig := <-signals:
			if typed := sig == syscall.SIGINT || sig == syscall.SIGQUIT; !typed || !inForeground() {
				_ = cmd.Process.Signal(sig) // it may have just ended
			}
		case err := <-done:
			if cmd.ProcessState == nil {
				return engine.Exit{}, err
			}
			if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return engine.Exit{Signal: status.Signal()}, nil
			}
			return engine.Exit{Code: cmd.ProcessState.ExitCode()}, nil
		}
	}
}

func inForeground() bool {
	t := terminal.Open()
	defer t.Close()
	return t.InForeground()
}
