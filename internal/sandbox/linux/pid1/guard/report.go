//go:build linux

package guard

import (
	"strings"
	"sync"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// A flood of denials is sent in full at first and as a trickle after that.
const (
	burst      = 1024
	trickle    = 100 * time.Millisecond
	maxNotices = 8
)

// reports drops repeats and bounds what leaves the sandbox. Minor denials have
// their own allowance, so that they cannot crowd out the others.
type reports struct {
	mu           sync.Mutex
	minor, major allowance
	noticed      map[string]bool
}

type allowance struct {
	recent map[report.Key]bool
	sent   int
	last   time.Time
}

func (a *allowance) take(d report.Denial) bool {
	key := d.Key()
	if a.recent[key] || a.sent >= burst && time.Since(a.last) < trickle {
		return false
	}
	if a.sent%burst == 0 {
		a.recent = map[report.Key]bool{}
	}
	a.recent[key], a.sent, a.last = true, a.sent+1, time.Now()
	return true
}

func (g *Guard) report(d report.Denial) {
	// Python tries this beside every library it loads, and never minds.
	if d.Minor && strings.Contains(d.Target, "/__pycache__") {
		return
	}
	class := &g.reports.major
	if d.Minor {
		class = &g.reports.minor
	}
	g.reports.mu.Lock()
	fresh := class.take(d)
	g.reports.mu.Unlock()
	if fresh {
		g.config.Deny(d)
	}
}

func (g *Guard) notice(text string) {
	g.reports.mu.Lock()
	fresh := !g.reports.noticed[text] && len(g.reports.noticed) < maxNotices
	if fresh {
		if g.reports.noticed == nil {
			g.reports.noticed = map[string]bool{}
		}
		g.reports.noticed[text] = true
	}
	g.reports.mu.Unlock()
	if fresh {
		g.config.Notice(text)
	}
}

// noticeObeyed tells the user about editor and agent configuration that was
// written below the top of a root. Clones and packages carry it, so it is allowed.
func (g *Guard) noticeObeyed(path string) {
	if len(g.rules.obeyed) == 0 || !strings.Contains(path, "/.") {
		return
	}
	root, _ := g.rules.root(path)
	var found string
	for at := path; len(at) > len(root) && policy.Parent(at) != root && at != "/"; at = policy.Parent(at) {
		name := at[strings.LastIndexByte(at, '/')+1:]
		if _, ok := g.rules.obeyed[name]; ok {
			found = at
		}
	}
	if found == "" || g.rules.lifted(path, found) {
		return
	}
	for name := range strings.SplitSeq(found[len(root):], "/") {
		switch name {
		case "node_modules", "vendor", "site-packages", ".venv", "venv", "third_party", "bower_components", ".yarn", ".git":
			return
		}
	}
	what := g.rules.obeyed[found[strings.LastIndexByte(found, '/')+1:]].Source.Key
	g.notice("the command wrote " + report.Escape(found) + " (" + what + "): look at it before you open that folder")
}
