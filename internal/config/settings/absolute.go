package settings

import (
	"path"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// absoluteReading is the other meaning of a grant "/x". Deadbolt reads that as
// relative to the settings file, as Claude Code once did. Claude Code now reads
// it as absolute. Guessing could grant the wrong folder, so the user decides.
type absoluteReading struct {
	changes []change
	likely  bool   // it looks meant, and so is offered
	warning string // until it is accepted
}

// readAbsolute attaches the absolute reading of the grant n to the changes since first.
func (r *reader) readAbsolute(n *jsonc.Node, l list, how spelling, first int) {
	entry := trim(n.Text)
	if how.slash != slashAnchored || !singleSlash(entry) || r.anchor == "/" {
		return
	}
	reading := &absoluteReading{likely: r.absoluteLooksMeant(entry)}
	warning := `"` + entry + `" means ` + path.Join(r.anchor, entry) + `; for the absolute path write "/` + entry + `"`
	// `deadbolt trust` sees no file that is only named, and an administrator's
	// file is not the user's to reinterpret.
	if r.scope > policy.ScopeProject || entry == "/" {
		if reading.likely {
			r.warn(n, warning)
		}
		return
	}
	other := &reader{layer: layer{place: r.place}, dirs: r.dirs, key: r.key}
	rules, err := other.pathRules(n, spelling{literal: how.literal})
	if err != nil {
		return // the same text has just been read without one
	}
	other.addPaths(n, l, rules)
	reading.changes = other.changes
	reading.warning = report.Escape(located(r.source(n), warning+", or accept that reading with: deadbolt trust"))
	for i := first; i < len(r.changes); i++ {
		r.changes[i].absolute = reading
	}
}

// absoluteLooksMeant reports whether the entry's first folder is at the root of
// the file system, and is not one of the anchor's too.
func (r *reader) absoluteLooksMeant(entry string) bool {
	first, _, _ := strings.Cut(entry[1:], "/")
	// Earlier runs may have made it beside the settings, by the relative reading.
	atAnchor := first != "" && !r.besideConfiguration() && exists(path.Join(r.anchor, first))
	return exists("/"+first) && !atAnchor
}

// takeEither applies c, or its absolute reading once the user has accepted that.
func (m *merger) takeEither(c *change) {
	reading := c.absolute
	accepted := m.trusts(reading.changes[0].rule())
	offered := reading.likely && !accepted
	// A project's grant waits for trust in any case, and one entry is one question.
	awaitsTrust := c.source.Scope == policy.ScopeProject && !m.trusts(c.rule())
	askedInstead := offered && awaitsTrust
	if !accepted && !askedInstead {
		m.take(c)
	}
	unwanted := !accepted && !offered
	if m.offered[reading] || unwanted {
		return
	}
	m.offered[reading] = true
	if offered {
		m.warnings = append(m.warnings, reading.warning)
	}
	for _, other := range reading.changes {
		other.needsTrust, other.optional = true, !awaitsTrust
		m.take(&other)
	}
}
