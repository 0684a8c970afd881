package claude

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxDenials bounds what one command adds to the model's context.
const maxDenials = 10

// relay keeps a command's denials for the hook. They are printed as well, but
// Claude Code cuts long output and shows none of a background command's, and a
// minor one is not printed when a pipeline hides the failure.
type relay struct {
	folder folder

	mu   sync.Mutex
	seen map[report.Key]bool
}

func (r *relay) add(d report.Denial) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen[d.Key()] || len(r.seen) >= maxDenials {
		return
	}
	r.seen[d.Key()] = true
	// A failure only loses the second copy. The rename keeps the hook from
	// reading half a file.
	name := rand.Text()
	if os.WriteFile(r.folder.path(name), []byte(d.Text()), 0o600) == nil {
		_ = os.Rename(r.folder.path(name), r.folder.path(denialsDir, name))
	}
}

// takeDenials returns the texts that have been left since the last call.
func (f folder) takeDenials() []string {
	var texts []string
	entries, _ := os.ReadDir(f.path(denialsDir))
	for _, entry := range entries {
		path := f.path(denialsDir, entry.Name())
		if text, err := os.ReadFile(path); err == nil && os.Remove(path) == nil {
			texts = append(texts, string(text))
		}
	}
	return texts
}

// afterBatch runs when the model is about to read the results of its calls. It
// withdraws the tickets of those that were refused, and adds the denials that
// the results lack.
func (r run) afterBatch(e event) reply {
	var over []string
	var results strings.Builder
	for _, call := range e.ToolCalls {
		var text string
		if json.Unmarshal(call.Response, &text) == nil {
			results.WriteString(text)
		}
		over = append(over, call.ToolUse)
	}
	r.withdrawFor(over)

	var missing []string
	for _, text := range r.takeDenials() {
		if first, _, _ := strings.Cut(text, "\n"); !strings.Contains(results.String(), first) {
			missing = append(missing, text)
		}
	}
	if len(missing) == 0 {
		return reply{}
	}
	slices.Sort(missing)
	return reply{Specific: specific{Event: e.Name, Context: strings.Join(slices.Compact(missing), "")}}
}
