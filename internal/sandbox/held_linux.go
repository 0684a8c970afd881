package sandbox

import (
	"io"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/held"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// holder keeps what one sandbox's commands write to protected names for the user's
// review. In srt's place it holds nothing, and such writes are refused.
type holder struct{ desk *held.Desk }

// attach is called with each new set of rules, before the engine gets it.
func (h *holder) attach(spec *engine.Spec) (err error) {
	switch {
	case spec.Policy.SRT:
		return nil
	case h.desk == nil:
		h.desk, err = held.Open(spec.Dirs, spec.Policy)
	default:
		err = h.desk.Extend(spec.Policy)
	}
	if err != nil {
		return err
	}
	final := spec.Final
	spec.Drafts, spec.Final = h.desk.Connect, func(can policy.Abilities) *policy.Policy {
		p := final(can)
		h.desk.Enforce(p)
		return p
	}
	return nil
}

// expose is called before the sandbox may reach a host that its rules did not allow.
func (h *holder) expose() {
	if h.desk != nil {
		h.desk.Expose()
	}
}

// close is called once the sandbox has no process left.
func (h *holder) close() {
	if h.desk != nil {
		h.desk.Close()
	}
}

// begin is called before the spec's command starts, and end once its own process has
// ended or has failed to start. That comes before its history is settled.
func (h *holder) begin(spec *engine.Spec, c Command, entry *history) (end func() waiting) {
	if h.desk == nil {
		return func() waiting { return waiting{} }
	}
	dirs, p := spec.Dirs, spec.Policy
	command := &held.Command{
		ID:     spec.ID,
		Text:   sync.OnceValue(func() string { return storedText(c, dirs, p) }),
		Number: func() int { return entry.recording.Load().Number() },
	}
	h.desk.Begin(command)
	return func() waiting { return waiting{h.desk.End(command)} }
}

// waiting is what a command has left for the user's review.
type waiting struct{ held.Summary }

// tell ends the command's output. It comes after the report has finished.
func (w waiting) tell(to *report.Collector) {
	for _, change := range w.Changes {
		to.Each(change.Denial())
	}
	if text := w.Text(); to.Out != nil && text != "" {
		_, _ = io.WriteString(to.Out, text) // a closed stderr must not disturb the command
	}
}
