//go:build linux

package linux

import (
	"cmp"
	"maps"
	"net/netip"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/netfiles"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/planner"
)

// memos spare a session's command the planning that an earlier one has done, if
// nothing that went into it has changed. The zero value keeps nothing.
type memos struct {
	netFiles *fspath.Memo[netFilesInput, map[string][]byte]
	drafts   *fspath.Memo[planner.Input, *planner.Draft]
}

type netFilesInput struct {
	files  policy.Files
	home   string
	routed bool
	known  map[string]netip.Addr
}

func newMemos() memos {
	return memos{new(fspath.Memo[netFilesInput, map[string][]byte]), new(fspath.Memo[planner.Input, *planner.Draft])}
}

func (m memos) adapt(spec *engine.Spec, f plan.Features) map[string][]byte {
	in := netFilesInput{spec.Policy.Files, cmp.Or(project.AccountHome(), spec.Dirs.Home), f.Gateway, spec.Names} // ssh ignores $HOME
	files, _ := m.netFiles.Get(in, func() (map[string][]byte, error) {                                           // it cannot fail
		return netfiles.Replacements(in.files, in.home, in.routed, in.known), nil
	})
	return files
}

// draft returns one whose plan's own fields the caller may set.
func (m memos) draft(spec *engine.Spec, f plan.Features, failed map[string]error) (planner.Draft, error) {
	in := planner.Input{
		Policy: spec.Policy, Dirs: spec.Dirs, Dir: spec.Dir, Replace: spec.Replace, Adapt: spec.Adapt,
		Features: f, Console: planner.Console(spec.Files), Failed: maps.Clone(failed),
	}
	kept, err := m.drafts.Get(in, func() (*planner.Draft, error) { return planner.Build(in) })
	if err != nil {
		return planner.Draft{}, err
	}
	draft := *kept
	draft.Plan = new(*kept.Plan)
	return draft, nil
}
