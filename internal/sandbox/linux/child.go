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
func (b *sandbox) launch(spec *engine.Spec, features plan.Features, makePlan func() (*plan.Plan, error)) (*plan.Plan, error) {
	start := spawn.Namespaces
	if features.Engine != plan.Namespaces {
		spawn.Discard()
		start = landlockOnly(spec.Job).Start
	}
	if features.Engine == plan.Bubblewrap {
		return b.launchBubblewrap(spec, features, makePlan)
	}
	// Init gets going while the plan is made.
	if err := b.adopt(start, features.Engine); err != nil {
		return nil, err
	}
	return makePlan()
}

func (b *sandbox) launchBubblewrap(spec *engine.Spec, features plan.Features, makePlan func() (*plan.Plan, error)) (*plan.Plan, error) {
	bwrap, err := findBwrap(spec.Policy, spec.Dirs.Getenv("PATH"))
	if err != nil {
		return nil, &refusal{features.Engine, err}
	}
	built, err := makePlan()
	if err != nil {
		return nil, err
	}
	args, files, err := bubblewrap(built.Tree)
	l := spawn.Launch{Path: bwrap, Args: args, Deaf: true}
	l.Sys.Setsid, l.Sys.Pdeathsig = spec.Job == engine.JobDetached, unix.SIGKILL
	for _, f := range files {
		defer f.Close()
		l.Files = append(l.Files, f.Fd())
	}
	if err != nil {
		return nil, err
	}
	return built, b.adopt(l.Start, features.Engine)
}

func (b *sandbox) adopt(start func() (*spawn.Child, error), name plan.Engine) (err error) {
	if b.child, err = start(); err != nil {
		return classify(name, os.NewSyscallError("clone", err))
	}
	b.conn = protocol.Connect(b.child.Control)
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
