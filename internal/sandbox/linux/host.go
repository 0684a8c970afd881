//go:build linux

// Package linux is the supervisor's side of a Linux sandbox: it finds out what
// the kernel offers, picks an engine, starts init and talks to it.
package linux

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	_ "github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1" // this program is also init
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/planner"
)

// Start opens a sandbox on the first engine that works, and runs spec's command
// in it. The sandbox closes when the command ends.
func Start(spec engine.Spec) (engine.Process, error) {
	var started *process
	err := eachEngine(spec.Policy, func(features plan.Features) (err error) {
		features = featuresFor(&spec, features)
		started, _, err = memos{}.startFinal(spec, features, runOnce)
		return err
	})
	if err != nil {
		return nil, err
	}
	return started, nil
}

func featuresFor(spec *engine.Spec, features plan.Features) plan.Features {
	if features.Engine == plan.LandlockOnly && spec.Policy.Engine.Name.Value != string(features.Engine) {
		spec.Notice("this host allows no namespaces, so enableWeakerNestedSandbox has chosen the landlock engine; see deadbolt status")
	}
	features.Trace = spec.Trace
	return features
}

// runOnce is Open, Exec and Close. A spec without arguments only builds an empty sandbox.
func runOnce(spec *engine.Spec, features plan.Features) (*process, error) {
	b := newSandbox(nil)
	p := b.add(spec)
	defer beginJournal(spec, features)()
	err := b.open(spec, features, func() (*plan.Plan, error) {
		if len(spec.Args) == 0 {
			return planner.Trial(features), nil
		}
		planned, err := memos{}.makePlan(spec, features, b.hold())
		if err != nil {
			return nil, err
		}
		return planned, b.takeLayers(spec, planned)
	})
	if err == nil {
		err = p.exec()
	}
	if err != nil {
		b.abandon()
		return nil, err
	}
	b.close(false)
	if err := p.awaitStart(); err != nil {
		return nil, whyNotStarted(spec, features, err)
	}
	return p, nil
}

// beginJournal lets the history's entry be made while the plan is. That takes the guard,
// since a snapshot has to come after the placeholders.
func beginJournal(spec *engine.Spec, features plan.Features) (wait func()) {
	begin := spec.Journal
	if begin == nil || !features.Guard {
		return func() {}
	}
	journal := sync.OnceValue(func() *os.File { return begin(true) })
	spec.Journal = func(bool) *os.File { return journal() }
	go journal()
	return func() { journal() }
}

// whyNotStarted tells a host that refuses the engine from a fault in this one
// plan, by whether an empty sandbox fails too.
func whyNotStarted(spec *engine.Spec, features plan.Features, err error) error {
	if _, ok := errors.AsType[*engine.ExecError](err); ok {
		return err
	}
	if _, ok := errors.AsType[*plan.OverlayError](err); ok {
		return err
	}
	if len(spec.Args) == 0 {
		return classify(features.Engine, err)
	}
	if err := trial(spec.Policy, spec.Dirs, features); err != nil {
		return err
	}
	return fmt.Errorf("build the sandbox: %w", err)
}

func trial(p *policy.Policy, s project.Dirs, features plan.Features) error {
	features.Lasting, features.Kept = false, false
	empty, err := runOnce(&engine.Spec{Policy: p, Dirs: s, Command: engine.Command{ID: 1, Dir: "/"}}, features)
	if err == nil {
		_, err = empty.Wait()
		empty.Reap()
	}
	return err
}

// Describe says which engine would run p, by building an empty sandbox with it.
func Describe(p *policy.Policy, s project.Dirs) (engine.Info, error) {
	var info engine.Info
	err := eachEngine(p, func(features plan.Features) error {
		info = engine.Info{Name: string(features.Engine), Guard: features.Guard, Abilities: abilities(features), Weaker: weaker(p, features)}
		info.Resources, info.Sessions = resourceMethod(), aboutSessions(features)
		return trial(p, s, features)
	})
	if err != nil {
		return engine.Info{}, err
	}
	return info, nil
}

// eachEngine tries the engines that p permits until the host refuses one no more.
func eachEngine(p *policy.Policy, try func(plan.Features) error) error {
	candidates, err := engines(p.Engine)
	if err != nil {
		return err
	}
	var refusals []*refusal
	for _, name := range candidates {
		features, err := probe(p, name)
		if err == nil {
			err = try(features)
		}
		r, refused := errors.AsType[*refusal](err)
		if err == nil {
			worked.Store(name, true)
		}
		if !refused {
			return err
		}
		if _, before := worked.Load(name); before {
			return fmt.Errorf("the %s engine has worked before, so nothing takes its place: %w", name, r.err)
		}
		refusals = append(refusals, r)
	}
	known := gatherFacts()
	_, err = probe(p, plan.LandlockOnly)
	known.landlockOnly = err == nil && !slices.Contains(candidates, plan.LandlockOnly)
	return diagnose(known, refusals)
}

func engines(choice policy.Engine) ([]plan.Engine, error) {
	switch name := plan.Engine(choice.Name.Value); name {
	case "", "auto":
		if choice.AllowWeaker.Value {
			return []plan.Engine{plan.Namespaces, plan.Bubblewrap, plan.LandlockOnly}, nil
		}
		return []plan.Engine{plan.Namespaces, plan.Bubblewrap}, nil
	case plan.Namespaces, plan.Bubblewrap, plan.LandlockOnly:
		return []plan.Engine{name}, nil
	default:
		return nil, fmt.Errorf("%s: there is no engine %q on Linux; choose namespaces, bubblewrap or landlock", choice.Name.Source, name)
	}
}
