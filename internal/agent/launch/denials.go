package launch

import (
	"slices"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxDenials bounds what is added to the model's context at one time.
const maxDenials = 10

// Relay keeps denials for the model. They are printed as well, but agents cut
// long output, and a minor one is not printed when a pipeline hides the failure.
// It is safe for concurrent use.
type Relay struct {
	mu    sync.Mutex
	texts []string
}

// Add keeps d. Beyond the limit the oldest goes, as the least likely to matter.
func (r *Relay) Add(d report.Denial) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if text := d.Text(); !slices.Contains(r.texts, text) {
		r.texts = append(r.texts[max(0, len(r.texts)+1-maxDenials):], text)
	}
}

// Write forgets the denials in printed, which the model is about to read anyway.
func (r *Relay) Write(printed []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.texts = slices.DeleteFunc(r.texts, func(text string) bool { return strings.Contains(string(printed), text) })
	return len(printed), nil
}

// Take empties the relay, and returns the denials that are not in seen.
func (r *Relay) Take(seen string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	missing := slices.DeleteFunc(r.texts, func(text string) bool {
		first, _, _ := strings.Cut(text, "\n")
		summed := strings.HasSuffix(text, report.HeldRemedy) && strings.Contains(seen, strings.TrimSpace(report.HeldRemedy))
		return summed || strings.Contains(seen, first)
	})
	r.texts = nil
	return strings.Join(missing, "")
}

// Briefing tells the model what it is working in.
const Briefing = `Shell commands run in the deadbolt sandbox, unless the user has turned it off. ` +
	`They can write to the project and $TMPDIR, cannot read credentials, and reach approved hosts only. ` +
	`All commands share one sandbox, so a server that one starts in the background is there for the next. ` +
	`When something is blocked, a line that starts with "deadbolt: blocked" says why and names the fix. ` +
	`If the task needs that access, run the fix (such as "deadbolt allow host example.com") as a command by itself; ` +
	`it needs the user's approval, and you can then try again. ` +
	`A change to a protected file (such as .vscode, .claude or a git hook) is held, and you go on seeing the old file ` +
	`until the user accepts it; "deadbolt review" asks them.`
