//go:build linux

package linux

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/project/scratch"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/layers"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// takeLayers gives a plan's overlays their folders, for as long as the sandbox lasts.
func (b *sandbox) takeLayers(spec *engine.Spec, planned *plan.Plan) (err error) {
	if len(planned.Tree.Overlays) == 0 {
		return nil
	}
	if b.stack, err = layers.Take(scratch.Layers(spec.Dirs), planned.Tree); err != nil {
		return &plan.OverlayError{Err: err}
	}
	planned.Tree.Overlays = b.stack.Overlays
	b.onEnd(func() {
		if !b.exiting {
			b.stack.Release()
		}
	})
	return nil
}

// startFinal calls start with the final spec for the features. If that fails for the
// overlays, tools get the private cache folder instead, which takes no rights away
// and adds none. refused means that the host does not allow overlays.
func (m memos) startFinal(spec engine.Spec, features plan.Features, start func(*engine.Spec, plan.Features) (*process, error)) (p *process, refused bool, err error) {
	attempt := func() (*process, error) {
		final := m.finalSpec(spec, features)
		if err := final.SetUpCaches(); err != nil {
			return nil, err
		}
		return start(final, features)
	}
	p, err = startSettled(attempt)
	failure, retry := errors.AsType[*plan.OverlayError](err)
	if !retry {
		return p, false, err
	}
	features.Layers = false
	refused = isRefusing(failure) || errors.Is(failure, unix.ENODEV)
	if p, err = startSettled(attempt); err == nil && !refused {
		spec.Notice(report.Escape("tools start from a private cache this time: " + failure.Error()))
	}
	return p, refused, err
}

// showsLayers reports whether the generation's overlays are those of a plan.
func (g *generation) showsLayers(planned *plan.Plan) bool {
	same := slices.EqualFunc(g.plan.Tree.Overlays, planned.Tree.Overlays, func(a, b plan.Overlay) bool {
		return a.Base == b.Base && slices.Equal(a.Absent, b.Absent)
	})
	return same && (g.stack == nil || g.stack.Current())
}
