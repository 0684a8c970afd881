//go:build unix

package approve

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// outside is a command that runs with no sandbox. An interactive one shares
// this process's group, so that the terminal treats the two as one job. Any
// other leads a session of its own.
type outside struct {
	process *os.Process
	leader  bool
	mark    string // an assignment in the environment of all that it starts
	cleanUp []func()

	mu    sync.Mutex
	ended bool
}

func startOutside(ctx context.Context, c sandbox.Command) (process, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	o := &outside{leader: !c.Interactive, mark: markVariable + "=" + rand.Text()}
	signals := make(chan os.Signal, 16)
	if c.Interactive {
		for _, sig := range [...]syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2} {
			if !signal.Ignored(sig) {
				signal.Notify(signals, sig)
			}
		}
	}
	var err error
	o.process, err = os.StartProcess(c.Args[0], c.Args, &os.ProcAttr{
		Dir: c.Dir, Env: engine.MergeEnv(c.Env, []string{o.mark}), Files: c.Files, Sys: &syscall.SysProcAttr{Setsid: o.leader},
	})
	if err != nil {
		signal.Stop(signals)
		return nil, fmt.Errorf("start the command in %s: %w", c.Dir, err)
	}
	go o.forward(signals)
	stop := context.AfterFunc(ctx, func() { _ = o.Signal(syscall.SIGKILL) }) // fails only if it has ended
	o.cleanUp = []func(){func() { stop() }, func() { signal.Stop(signals); close(signals) }}
	return o, nil
}

func (o *outside) forward(signals <-chan os.Signal) {
	for sig := range signals {
		t := terminal.Open()
		typed := t.InForeground() && (sig == syscall.SIGINT || sig == syscall.SIGQUIT)
		t.Close()
		if !typed { // the terminal has sent those to the command too
			_ = o.process.Signal(sig) // fails only if it has ended
		}
	}
}

func (o *outside) Signal(sig syscall.Signal) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if sig == syscall.SIGKILL && !o.ended {
		killTree(o.process.Pid)
		killMarked(o.mark)
		return nil
	}
	return o.process.Signal(sig)
}

func (o *outside) Wait() (engine.Exit, error) {
	state, err := o.process.Wait()
	o.mu.Lock()
	o.ended = true
	o.mu.Unlock()
	if o.leader {
		// As in the sandbox, background jobs end with the command.
		_ = syscall.Kill(-o.process.Pid, syscall.SIGKILL)
	}
	for _, f := range o.cleanUp {
		f()
	}
	if err != nil {
		return engine.Exit{}, err
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return engine.Exit{Signal: status.Signal()}, nil
	}
	return engine.Exit{Code: state.ExitCode()}, nil
}
