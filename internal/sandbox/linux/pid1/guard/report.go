//go:build linux

package guard

import (
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// report tells of a denial that no call is waiting for.
func (g *Guard) report(d report.Denial) { g.config.Deny(0, d) }

func (r *request) report(d report.Denial) {
	// Python tries this beside every library it loads, and never minds.
	if !d.Minor || !strings.Contains(d.Target, "/__pycache__") {
		d.InCheckout = d.Kind == report.KindWrite && inCheckout(r.call.TID)
		r.config.Deny(r.call.TID, d)
	}
}

func (r *request) notice(text string) { r.config.Notice(r.call.TID, text) }

// noticeObeyed tells the user about editor and agent configuration that was
// written below the top of a root. Clones and packages carry it, so it is allowed.
func (r *request) noticeObeyed(path string) {
	if len(r.rules.obeyed) == 0 || !strings.Contains(path, "/.") {
		return
	}
	root, _ := r.rules.root(path)
	var found string
	for at := path; len(at) > len(root) && policy.Parent(at) != root && at != "/"; at = policy.Parent(at) {
		name := at[strings.LastIndexByte(at, '/')+1:]
		if _, ok := r.rules.obeyed[name]; ok {
			found = at
		}
	}
	if found == "" || r.rules.lifted(path, found) || r.findObeyed(path, fold(path)).obeyed.Hooks {
		return
	}
	for name := range strings.SplitSeq(found[len(root):], "/") {
		switch name {
		case "node_modules", "vendor", "site-packages", ".venv", "venv", "third_party", "bower_components", ".yarn", ".git":
			return
		}
	}
	what := r.rules.obeyed[found[strings.LastIndexByte(found, '/')+1:]].Source.Key
	r.notice("the command wrote " + report.Escape(found) + " (" + what + "): look at it before you open that folder")
}
