package agent

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/explain/doctor"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// withoutLauncher lists the programs of agents that deadbolt cannot launch.
var withoutLauncher = [...]string{"aider", "amp", "cursor-agent", "goose"}

// Installed lists the agents on PATH. It runs none that a command could have planted.
func Installed(ctx context.Context, options sandbox.Options) []doctor.Agent {
	planted := func(string) bool { return true }
	s, err := sandbox.Load(options)
	if err == nil {
		granted := s.Policy.Grants()
		planted = func(path string) bool {
			resolved, links := new(fspath.Resolver).Resolve(path)
			return slices.ContainsFunc(append(links, resolved), granted)
		}
	}
	all := All()
	found := make([]doctor.Agent, len(all)+len(withoutLauncher))
	var asking sync.WaitGroup
	for i, a := range all {
		if program, err := a.Locate(); err == nil {
			asking.Go(func() { found[i] = examine(ctx, a, program, options.Env, planted(program.Path)) })
		}
	}
	asking.Wait()
	for i, name := range withoutLauncher {
		if program, err := (launch.Agent{Name: name}).Locate(); err == nil {
			found[len(all)+i] = doctor.Agent{Name: name, Path: program.Path, Detail: "has no launcher: give it deadbolt mcp, or put it in deadbolt run"}
		}
	}
	return slices.DeleteFunc(found, func(a doctor.Agent) bool { return a.Name == "" })
}

func examine(ctx context.Context, a launch.Agent, program launch.Installed, env []string, planted bool) doctor.Agent {
	var err error
	if program.Version == "" && planted {
		err = errors.New("was not asked for its version, since sandboxed commands may be able to change it")
	} else if program.Version == "" {
		program, err = a.Find(ctx, env)
	}
	found := doctor.Agent{Name: a.Name, Path: program.Path, Version: program.Version}
	switch age := a.Compare(program.Version); {
	case err != nil:
		found.Detail = err.Error()
	case age < 0:
		found.Detail = "is too old, since " + a.Tested + " is needed: " + a.Install()
	case age > 0:
		found.Supported, found.Detail = true, "is supported, but newer than the tested "+a.Tested+": deadbolt "+a.Name
	default:
		found.Supported, found.Detail = true, "is supported: deadbolt "+a.Name
	}
	return found
}
