package settings

import (
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Update returns the result with the host lists of text, a whole document in
// srt's format, in place of those of its files. name stands for text in errors.
//
// Everything else was fixed when the sandbox started. A document that changes
// other network or credential settings is refused, because its hosts may be
// safe only together with them. One that changes the rest gets a notice.
func (r *Result) Update(name string, text []byte) (*Result, error) {
	in := r.inputs
	update, err := readText(in.dirs, place{path: name, inline: name, scope: policy.ScopeFlag, anchor: in.flags.Dir, srt: true}, text)
	if err != nil {
		return nil, err
	}
	var before []change
	in.layers = nil
	for _, l := range r.inputs.layers {
		before = append(before, l.changes...)
		in.layers = append(in.layers, &layer{place: l.place, changes: slices.DeleteFunc(slices.Clone(l.changes), isLive)})
	}
	changed := fixedDifferences(before, update.changes)
	for _, key := range changed {
		if strings.HasPrefix(key, "network.") || strings.HasPrefix(key, "credentials.") {
			return nil, &Error{policy.Source{File: name, Key: key}, "cannot change while the command runs"}
		}
	}
	if len(changed) > 0 {
		update.warnings = append(update.warnings, name+": "+strings.Join(changed, ", ")+": a change does not apply to the running command")
	}
	update.changes = slices.DeleteFunc(update.changes, func(c change) bool { return !isLive(c) })
	in.layers = append(in.layers, update)
	choices, err := readStores(in.stores)
	if err != nil {
		return nil, err
	}
	return in.merge(choices)
}

func isLive(c change) bool {
	return slices.Contains([]string{
		"network.allowedDomains", "network.deniedDomains", "network.deniedDomainReasons", "network.strictAllowlist", "network.allowLocalPorts",
	}, c.source.Key)
}

// fixedDifferences returns the keys, other than live ones, on which a and b differ.
func fixedDifferences(a, b []change) []string {
	sides := map[[2]string]int{}
	for side, changes := range [...][]change{a, b} {
		for _, c := range changes {
			if c.apply != nil && !isLive(c) {
				sides[[2]string{c.source.Key, c.value}] |= 1 << side
			}
		}
	}
	var keys []string
	for entry, seen := range sides {
		if seen != 1|2 {
			keys = append(keys, entry[0])
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
