package sandbox

import (
	"context"
	"fmt"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Foreground calls start for a command that runs in a session. If the command is
// Interactive, this process stands in for it: it passes on its signals, joins its
// terminal to one of the session's own, and asks the questions.
func Foreground(c Command, start func(Command) (Process, error)) (Process, error) {
	if !c.Interactive {
		return start(c)
	}
	c.Files = slices.Clone(c.Files)
	bridge, err := terminal.NewBridge(c.Files)
	if err != nil {
		return nil, fmt.Errorf("connect the terminal: %w", err)
	}
	c.Interactive, c.Explain = false, bridge.Lines(c.Explain)
	if pty := bridge.Wanted; pty.Descriptors != nil {
		c.Terminal = &Terminal{engine.Terminal(pty), bridge.Attach, bridge.Stopped}
	}
	if explain := c.Explain; c.Ask == nil && bridge.CanAsk() {
		c.Ask = func(ctx context.Context, q Question) Answer {
			answer, err := q.answer(bridge.Ask(ctx, q.text()))
			if err != nil && explain != nil {
				fmt.Fprintln(explain, "deadbolt:", report.Escape(err.Error()))
			}
			return answer
		}
	}
	p, err := start(c)
	if err != nil {
		bridge.Close()
		return nil, err
	}
	bridge.Follow(p.Signal)
	return foreground{p, bridge}, nil
}

type foreground struct {
	Process
	bridge *terminal.Bridge
}

func (f foreground) Wait() (engine.Exit, error) {
	defer f.bridge.Close()
	return f.Process.Wait()
}
