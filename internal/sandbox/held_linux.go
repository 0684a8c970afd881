package sandbox

import (
	"io"
	"os"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/held"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// holder keeps what one sandbox's commands write to protected names for the user's review.
type holder struct{ desk held.Desk }

// expose is called before the sandbox may reach a host that its rules did not allow.
func (h *holder) expose() { h.desk.Expose() }

// beginHolding is called just before the engine gets the spec. Unless it fails, end is
// called once the command's own process has ended or has failed to start, and before
// its history is settled. What that returns comes last in the command's output.
func (r *Run) beginHolding() (end func(failed bool) (tell func()), err error) {
	desk, dirs, p := &r.holder.desk, r.spec.Dirs, r.spec.Policy
	command := &held.Command{
		ID:     r.spec.ID,
		Text:   sync.OnceValue(func() string { return storedText(r.command, dirs, p) }),
		Number: func() int { return r.history.recording.Load().Number() },
		Note:   func(path string, absent bool) { r.history.recording.Load().Note(path, absent) },
	}
	// In srt's place such writes are refused, but what a command does to a repository
	// must not pass for the user's work.
	if err := desk.Begin(command, dirs, p); err != nil {
		return nil, err
	}
	r.onClose(func() { desk.Gone(command) })
	if !p.SRT {
		r.spec.Drafts = func(final *policy.Policy) (*os.File, func(), error) { return desk.Connect(dirs, final) }
	}
	return func(failed bool) func() {
		summary := desk.End(command, failed)
		return func() { r.tellWaiting(summary) }
	}, nil
}

func (r *Run) tellWaiting(s held.Summary) {
	for _, change := range s.Changes {
		r.denied(change.Denial())
	}
	if text := s.Text(); r.report.Out != nil && text != "" {
		_, _ = io.WriteString(r.report.Out, text) // a closed stderr must not disturb the command
	}
}
