package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
)

// Claude Code passes over what it does not understand, so its users' files hold
// mistakes that they have never been told about. Where leaving an entry out can
// only tighten the sandbox, it gets a warning. Where that would drop a
// restriction, nothing runs.

// misplaced deals with n, which was meant to be the key or section called meant.
func (r *reader) misplaced(n *jsonc.Node, meant string, keys []key, advice string) error {
	if !r.onlyGrants(n, meant, keys) {
		return r.fail(n, "%s", advice)
	}
	r.warn(n, advice+" (ignored)")
	r.ignore(n, advice)
	return nil
}

// onlyGrants reports whether n would restrict nothing as the key or section
// called name. The empty name is the section that holds all of keys.
func (r *reader) onlyGrants(n *jsonc.Node, name string, keys []key) bool {
	prefix := ""
	if name != "" {
		k, isSection := find(keys, name)
		if k == nil {
			return false
		} else if !isSection {
			return k.grants || r.restrictsNothing(n, *k)
		}
		prefix = name + "."
	}
	mayRestrict := func(member *jsonc.Node) bool {
		if meant := suggest(member.Name, prefix, keys); meant != "" {
			return !r.onlyGrants(member, meant, keys)
		}
		return !isRemark(member.Name)
	}
	return n.Kind == jsonc.Object && len(n.Items) > 0 && !slices.ContainsFunc(n.Items, mayRestrict)
}

// restrictsNothing reports whether a switch's value is its default or a looser one.
func (r *reader) restrictsNothing(n *jsonc.Node, k key) bool {
	if k.shape.kind != jsonc.Bool && k.shape.enum == nil {
		return false
	}
	trial := &reader{layer: layer{place: r.place}, dirs: r.dirs}
	defaults := newDraft(r.srt)
	restricts := func(c change) bool {
		if c.tightens != nil {
			return c.tightens(defaults)
		}
		return c.apply != nil
	}
	return trial.value(n, k) == nil && !slices.ContainsFunc(trial.changes, restricts)
}

// skip turns a fault in the entry n into a warning.
func (r *reader) skip(n *jsonc.Node, err error, what string) error {
	fault, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	r.warn(n, fmt.Sprintf("%s (%s ignored)", fault.Cause, what))
	r.ignore(n, fault.Cause)
	return nil
}

// skipsFaultyGrants reports whether the current key is a list of grants in a file
// that Claude Code reads too, and so may hold entries that only it understands.
func (r *reader) skipsFaultyGrants() bool { return r.key.grants && r.shared }

// wellFormed returns a list without its entries of the wrong type, and nil for any
// other value that does not fit. It warns of each.
func (r *reader) wellFormed(n *jsonc.Node, s shape) *jsonc.Node {
	isFaulty := func(n *jsonc.Node, s shape) bool {
		err := r.check(n, s)
		return err != nil && r.skip(n, err, "entry") == nil
	}
	if n.Kind == jsonc.List && s.kind == jsonc.List {
		kept := *n
		kept.Items = slices.DeleteFunc(slices.Clone(n.Items), func(item *jsonc.Node) bool { return isFaulty(item, *s.item) })
		return &kept
	}
	if isFaulty(n, s) {
		return nil
	}
	return n
}

// supersededGrant reports whether a later member of the section repeats n, a
// list of grants. Claude Code obeys only the last.
func supersededGrant(n *jsonc.Node, later []*jsonc.Node, k *key) bool {
	return k.grants && slices.ContainsFunc(later, func(member *jsonc.Node) bool { return member.Name == n.Name })
}

// dotted deals with a member such as "sandbox.network.allowedDomains".
func (r *reader) dotted(n *jsonc.Node) error {
	const advice = "write a dotted name as nested objects"
	if name, ok := strings.CutPrefix(n.Name, "sandbox."); ok {
		return r.misplaced(n, name, sandboxKeys(), advice)
	}
	return r.misplaced(n, n.Name, permissionKeys(), advice)
}
