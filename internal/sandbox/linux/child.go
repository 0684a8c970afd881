//go:build linux

package linux

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

// launch starts init and makes the plan, in the order that the engine needs.
func (p *process) launch(features plan.Features, makePlan planner) (*plan.Plan, error) {
	start := spawn.Namespaces
	if features.Engine != plan.Namespaces {
		spawn.Discard()
		start = landlockOnly(p.spec.Job).Start
	}
	if features.Engine == plan.Bubblewrap {
		return p.launchBubblewrap(features, makePlan)
	}
	// Init gets going while the plan is made.
	if err := p.adopt(start, features.Engine); err != nil {
		return nil, err
	}
	return makePlan(p, features)
}

func (p *process) launchBubblewrap(features plan.Features, makePlan planner) (*plan.Plan, error) {
	bwrap, err := findBwrap(p.spec.Policy, p.spec.Site.Getenv("PATH"))
	if err != nil {
		return nil, &refusal{features.Engine, err}
	}
	built, err := makePlan(p, features)
	if err != nil {
		return nil, err
	}
	args, files, err := bubblewrap(built.Tree)
	l := spawn.Launch{Path: bwrap, Args: args, Deaf: true}
	l.Sys.Setsid, l.Sys.Pdeathsig = p.spec.Job == engine.JobDetached, unix.SIGKILL
	for _, f := range files {
		defer f.Close()
		l.Files = append(l.Files, f.Fd())
	}
	if err != nil {
		return nil, err
	}
	return built, p.adopt(l.Start, features.Engine)
}

func (p *process) adopt(start func() (*spawn.Child, error), name plan.Engine) (err error) {
	if p.child, err = start(); err != nil {
		return classify(name, os.NewSyscallError("clone", err))
	}
	p.conn = protocol.Connect(p.child.Control)
	return nil
}

// lastWords describes the end of a child that gave no reason of its own.
func lastWords(c *spawn.Child) error {
	text := make([]byte, 2000)
	if n, err := unix.Read(c.Output, text); err == nil && n > 0 {
		return runtimeFailure(string(text[:n]))
	}
	if c.Status.Signaled() {
		return fmt.Errorf("the sandbox's init process was ended by %s", unix.SignalName(c.Status.Signal()))
	}
	return fmt.Errorf("the sandbox's init process ended with status %d", c.Status.ExitStatus())
}
