//go:build linux

package linux

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/placeholder"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/planner"
)

// abilities says how a sandbox with these features enforces rules about paths.
func abilities(f plan.Features) policy.Abilities {
	var can policy.Abilities
	if f.Guard {
		can = policy.Guarded()
	}
	can.ReplacesFiles, can.HasLayers = f.Engine != plan.LandlockOnly, f.Layers
	return can
}

// finalSpec returns spec with the final policy for these features, and with the files
// that the sandbox's network needs changed.
func (m memos) finalSpec(spec engine.Spec, f plan.Features) *engine.Spec {
	spec.Policy = spec.Final(abilities(f))
	if f.Engine == plan.LandlockOnly {
		for _, path := range slices.Sorted(maps.Keys(spec.Replace)) {
			spec.Notice(report.Escape(path) + " is hidden: the landlock engine cannot show it with its secrets taken out")
		}
		spec.Replace = nil
		return &spec
	}
	spec.Adapt = m.adapt(&spec, f)
	if spec.Policy.Network.LocalBinding.Value && !f.Gateway {
		spec.Notice("allowLocalBinding has no effect here: " + whyNoGateway(f))
	}
	return &spec
}

// makePlan plans spec's file system, and adds the mount points that it has to make
// to held, which the caller releases after the run, or after an error. Each change
// that it makes on the disk calls for a new draft.
func (m memos) makePlan(spec *engine.Spec, features plan.Features, held *placeholder.Set) (*plan.Plan, error) {
	// The host's `git clean` can remove a placeholder that has just been made.
	const attempts = 20
	failed, misses := map[string]error{}, map[string]int{}
	for first := true; ; first = false {
		draft, err := m.draft(spec, features, failed)
		if err != nil {
			return nil, err
		}
		if first && sweep(draft.Leftovers) {
			continue
		}
		settled := true
		for _, p := range draft.Placeholders {
			before := held.Len()
			err := held.Hold(p.Root, p.Path, p.Shape)
			if asPlanned := err == nil && !p.Missing && held.Len() == before; asPlanned {
				continue
			}
			settled = false
			if misses[p.Path]++; misses[p.Path] > attempts {
				failed[p.Path] = cmp.Or[error](err, &fs.PathError{Op: "make", Path: p.Path, Err: unix.ENOENT})
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
				failed[p.Path] = err
			}
		}
		if settled {
			for _, line := range draft.Notices {
				spec.Notice(line)
			}
			return draft.Plan, nil
		}
	}
}

func sweep(leftovers []planner.Placeholder) (found bool) {
	for _, p := range leftovers {
		found = placeholder.Sweep(p.Path, p.Shape) || found
	}
	return found
}
