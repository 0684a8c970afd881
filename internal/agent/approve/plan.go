// Package approve joins the two layers: it has package permission decide about an
// agent's command, asks the user where needed, and runs the command in the
// sandbox or outside it.
package approve

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// maxScript leaves room, in the 128 KiB that Linux allows one argument, for
// what the gate puts in front.
const maxScript = 120 << 10

// Request is one command of an agent.
type Request struct {
	Script     string
	Dir        string   // the project if empty
	Env        []string // Dirs.Env if nil
	Escape     bool     // dangerouslyDisableSandbox
	Background bool

	// SkipProbe says that the caller knows the engine to work, and fails closed
	// if it does not.
	SkipProbe bool

	// Flags are those of the session, so that `deadbolt status` can show them.
	Flags settings.Flags
}

// Plan is a decision, and the text to give to the shell if it is carried out.
type Plan struct {
	permission.Decision
	Script string
	Dir    string // absolute, without links

	unavailable error // why this host has no engine
}

// Decide tries the engine if that matters, and changes nothing.
func Decide(s *sandbox.Project, r Request) (Plan, error) {
	p, err := decide(s, r, nil)
	if err != nil {
		return Plan{}, err
	}
	return p.probed(s, r)
}

// probed decides again if the host turns out to have no engine.
func (p Plan) probed(s *sandbox.Project, r Request) (Plan, error) {
	c := s.Policy.Commands
	strict := c.FailIfUnavailable.Value && c.Mode.Value != policy.ModeOff && p.Route != permission.RouteOwn
	needsEngine := p.Sandboxed || strict
	if r.SkipProbe || p.Action == permission.Deny || !needsEngine {
		return p, nil
	}
	_, err := Probe(s)
	if unavailable, ok := errors.AsType[*engine.UnavailableError](err); ok {
		return decide(s, r, unavailable)
	}
	return p, err
}

func decide(s *sandbox.Project, r Request, unavailable *engine.UnavailableError) (Plan, error) {
	switch {
	case len(r.Script) > maxScript:
		return Plan{}, fmt.Errorf("the command has %d bytes and the limit is %d; write long text to a file in parts", len(r.Script), maxScript)
	case strings.Contains(r.Script, "\x00"):
		return Plan{}, errors.New("the command holds a NUL byte, which no shell accepts")
	}
	p := Plan{Script: r.Script, Dir: s.Dirs.Project}
	if r.Dir != "" {
		dir, err := filepath.Abs(r.Dir)
		if err != nil {
			return Plan{}, fmt.Errorf("find the working directory: %w", err)
		}
		p.Dir = fspath.Real(dir)
	}
	request := permission.Request{Script: r.Script, Escape: r.Escape, Background: r.Background, Self: self()}
	request.Editable = func(name string) bool { return editable(&s.Policy.Commands, absolute(name, p.Dir)) }
	if unavailable != nil {
		request.Unavailable, p.unavailable = unavailable.Cause, unavailable
	}
	p.Decision = permission.Decide(s.Policy.Commands, request)
	switch {
	case p.Action == permission.Deny:
	case p.Route == permission.RouteOwn:
		if p.Own[0] == "trust" {
			// The prompt lists what the command would, so that it need not ask again.
			p.Reason += grantsAtStake(s.Settings)
			p.Own = append(p.Own, "--yes")
		} else if p.Own[0] == "undo" {
			p.Reason += undoAtStake(s, p.Own[1:])
			p.Own = slices.Insert(p.Own, 1, "--yes")
		} else if p.Own[0] == "review" && !permission.ListsReview(p.Own) {
			p.decideReview(s, request)
		}
		p.Script = ownScript(request.Self, p.Own, p.Dir, s.Dirs, r.Flags)
	case p.Route == permission.RouteExcluded:
		request.Doubt = p.pinPath(s, r)
		p.Decision = permission.Decide(s.Policy.Commands, request)
	}
	return p, nil
}

func (r Request) environment(s project.Dirs) project.Dirs {
	if r.Env != nil {
		s.Env = r.Env
	}
	return s
}

// pinPath keeps an excluded command from starting a program that a sandboxed
// one has planted. Where it cannot, it returns the reason to ask.
func (p *Plan) pinPath(s *sandbox.Project, r Request) (doubt string) {
	search := newSearchPath(s.Policy, r.environment(s.Dirs).Getenv("PATH"))
	clean := search.clean()
	for _, name := range p.Programs {
		name = fspath.ExpandHome(name, s.Dirs.Home)
		path := search.find(name, p.Dir)
		if path == "" || !search.tainted(path) {
			continue
		}
		doubt += ", " + path
		if folder := filepath.Dir(path); !strings.Contains(name, "/") && !slices.Contains(filepath.SplitList(clean), folder) {
			clean += string(os.PathListSeparator) + folder
		}
	}
	p.Script = "export PATH=" + quote(clean) + "; " + r.Script
	switch {
	case doubt != "":
		return "sandboxed commands can change " + doubt[len(", "):]
	case !policy.Within(p.Dir, s.Dirs.Project):
		// Programs obey the files around them, and no name is protected in $TMPDIR.
		return "its working directory is outside the project"
	}
	return ""
}
