package settings

import (
	"fmt"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// layer is what one source says.
type layer struct {
	place
	changes  []change
	warnings []string
	borrowed bool // from the top of the work tree; see readTopHosts
}

// change is one scalar or list entry, ready to be applied or held back.
type change struct {
	source         policy.Source
	value          string // for people, and what trust is tied to: it must say all that the change grants
	who            who
	topic          topic
	scalar         bool             // a later change of the same key replaces it
	path           *policy.PathRule // for a rule about a path
	host           *policy.HostRule // for a rule that allows a host
	writes         bool             // it makes path writable
	reveals, hides bool             // it makes path readable, or the opposite
	permission     bool             // it comes from a permission rule

	absolute   *absoluteReading // for a grant "/x"
	needsTrust bool             // even outside a project's settings
	optional   bool             // work goes on without it, so no notice asks for trust

	// fault stops a run to which the change's topic matters.
	fault error

	// loosens says whether the change would allow more than d does. Nil means no.
	loosens func(d *draft) bool
	// tightens says the opposite, for a scalar.
	tightens func(d *draft) bool
	// apply is nil for a key that has no effect, and note then says why.
	apply func(d *draft)
	note  string
}

// rule describes c as if it were applied.
func (c *change) rule() Rule {
	return Rule{
		Source: c.source, Value: c.value, Status: Applied, Note: c.note,
		Path: c.path, Host: c.host, Allows: c.loosens != nil || c.reveals, Writes: c.writes,
	}
}

// reader collects the changes of one source. A key's read function gets it with
// key set, and a value that fits the key's shape.
type reader struct {
	layer
	dirs project.Dirs
	key  key
}

func (r *reader) source(n *jsonc.Node) policy.Source {
	return policy.Source{Scope: r.scope, File: r.path, Line: n.Line, Key: r.key.name}
}

// fail returns an error at n, which stops the run.
func (r *reader) fail(n *jsonc.Node, format string, args ...any) error {
	return &Error{r.source(n), fmt.Sprintf(format, args...)}
}

func (r *reader) warn(n *jsonc.Node, text string) {
	r.warnings = append(r.warnings, report.Escape(located(r.source(n), text)))
}

// add records a change and returns it for adjusting, until the next add.
func (r *reader) add(n *jsonc.Node, value string, apply func(*draft)) *change {
	r.changes = append(r.changes, change{
		source: r.source(n), value: report.Escape(value), who: r.key.who, topic: r.key.topic, apply: apply,
	})
	return &r.changes[len(r.changes)-1]
}

// tighten records a change that any scope may make.
func (r *reader) tighten(n *jsonc.Node, value string, apply func(*draft)) { r.add(n, value, apply) }

// loosen records a change that a project may make only with trust, if at all.
func (r *reader) loosen(n *jsonc.Node, value string, apply func(*draft)) *change {
	c := r.add(n, value, apply)
	c.loosens = func(*draft) bool { return true }
	return c
}

// ignore records a value that has no effect.
func (r *reader) ignore(n *jsonc.Node, why string) { r.add(n, summary(n), nil).note = why }

// set records a scalar. looser compares it with the value then in force, so
// that a project which only repeats that value needs no trust.
func set[T comparable](r *reader, n *jsonc.Node, value T, field func(*draft) *policy.Setting[T], looser func(value, old T) bool) {
	setting := policy.Setting[T]{Value: value, Source: r.source(n)}
	c := r.add(n, summary(n), func(d *draft) { *field(d) = setting })
	c.scalar = true
	c.loosens = func(d *draft) bool { return looser(value, field(d).Value) }
	c.tightens = func(d *draft) bool { return value != field(d).Value && !looser(value, field(d).Value) }
}

// The comparisons for set.
func whenTrue(value, old bool) bool               { return value && !old }
func whenFalse(value, old bool) bool              { return !value && old }
func whenChanged[T comparable](value, old T) bool { return value != old }
func never[T comparable](_, _ T) bool             { return false }

// summary shows a scalar, and leaves out what is inside a list or object.
func summary(n *jsonc.Node) string {
	switch n.Kind {
	case jsonc.List:
		return "[…]"
	case jsonc.Object:
		return "{…}"
	}
	return n.Text
}

// readPlace returns nil if there is no file.
func readPlace(s project.Dirs, p place) (*layer, error) {
	data := []byte(p.inline)
	if p.inline == "" {
		var err error
		if data, err = readFile(p.path, p.named); absent(err) && !p.named {
			return nil, nil
		} else if err != nil {
			return nil, unreadable(p.path, p.scope, err)
		}
	}
	return readText(s, p, data)
}

func readText(s project.Dirs, p place, data []byte) (*layer, error) {
	r := &reader{layer: layer{place: p}, dirs: s}
	root, fault := jsonc.Parse(data)
	switch {
	case fault != nil:
		return nil, r.fail(&jsonc.Node{Line: fault.Line}, "%s", fault.Cause)
	case root == nil && (p.named || p.srt):
		// Whatever was to write the rules has failed.
		return nil, r.fail(&jsonc.Node{}, "the file is empty; write {} for no settings")
	case root == nil:
		return &r.layer, nil
	case root.Kind != jsonc.Object:
		return nil, r.fail(root, "the settings must be an object, not %s", root.Kind)
	case p.srt:
		return &r.layer, r.section(root, "", sandboxKeys())
	}
	if err := r.document(root); err != nil {
		return nil, err
	}
	r.addExceptions()
	return &r.layer, nil
}
