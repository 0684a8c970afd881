//go:build linux

// Package linux is the supervisor's side of a Linux sandbox: it finds out what
// the kernel offers, picks an engine, starts init and talks to it.
package linux

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	_ "github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1" // this program is also init
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// Start runs spec on the first engine that works.
func Start(spec engine.Spec) (engine.Process, error) {
	var started *process
	err := eachEngine(spec.Policy, func(features plan.Features) (err error) {
		if features.Engine == plan.LandlockOnly && spec.Policy.Engine.Name.Value != string(features.Engine) {
			spec.Notice("this host allows no namespaces, so enableWeakerNestedSandbox has chosen the landlock engine; see deadbolt status")
		}
		features.Trace = spec.Trace
		started, err = startSettled(&spec, features)
		return err
	})
	if err != nil {
		return nil, err
	}
	return started, nil
}

// Describe says which engine would run p, by building an empty sandbox with it.
func Describe(p *policy.Policy, s project.Site) (engine.Info, error) {
	var info engine.Info
	err := eachEngine(p, func(features plan.Features) error {
		trial, err := start(&engine.Spec{Policy: p, Site: s}, features, planTrial)
		if err == nil {
			_, err = trial.Wait()
		}
		info = engine.Info{Name: string(features.Engine), Guard: features.Guard, Weaker: weaker(p, features)}
		return err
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

// planner makes the plan of a process.
type planner func(*process, plan.Features) (*plan.Plan, error)

func planTrial(_ *process, features plan.Features) (*plan.Plan, error) {
	return plan.Trial(features), nil
}

func planFor(p *process, features plan.Features) (*plan.Plan, error) {
	var proxyEnv []string
	if features.Engine != plan.LandlockOnly {
		proxyEnv = p.prepareNetwork(features)
	}
	built, err := plan.Build(p.spec, features, &p.held)
	if err == nil && features.Engine == plan.LandlockOnly {
		built.HostProxyPort, proxyEnv, err = p.listenOnHost()
	}
	if err != nil {
		return nil, err
	}
	built.Command = plan.Command{Args: p.spec.Args, Env: engine.MergeEnv(p.spec.Env, proxyEnv), Dir: p.spec.Dir, Job: p.spec.Job}
	for number, f := range p.spec.Files {
		if f != nil {
			built.Command.Descriptors = append(built.Command.Descriptors, number)
		}
	}
	return built, nil
}

// descriptors returns the numbers of the open files, as os/exec would pass them.
func descriptors(files []*os.File) []int {
	var fds []int
	for _, f := range files {
		if f != nil {
			fds = append(fds, int(f.Fd()))
		}
	}
	return fds
}
