package allow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// storesOf returns the global store, or else the project's others.
func storesOf(s project.Dirs, global bool) []state.Store {
	return slices.DeleteFunc(state.Stores(s), func(store state.Store) bool { return global != (store.Folder == "") })
}

// applying returns the grants of a store that the project uses.
func applying(store state.Store, c state.Choices) []Grant {
	return slices.DeleteFunc(listed(c), func(g Grant) bool { return store.Inherited() && g.Kind == report.GrantWrite })
}

// Remove forgets grants, or none if one of them is not remembered, and returns
// what it forgot. A host without a port stands for each of its ports too.
func Remove(s project.Dirs, grants []Grant, global bool) ([]Stored, error) {
	here, err := remembered(storesOf(s, global))
	if err != nil {
		return nil, err
	}
	for _, g := range grants {
		// What a name such as @npm stands for may have changed since.
		found := func(other Grant) bool {
			return (other == g || g.bundle != "" && other.bundle == g.bundle) && slices.ContainsFunc(here, other.covers)
		}
		if slices.ContainsFunc(grants, found) {
			continue
		}
		advice := "deadbolt status shows where each rule comes from"
		if everywhere, _ := remembered(storesOf(s, true)); slices.ContainsFunc(everywhere, g.covers) { // only for the advice
			advice = "it is allowed in every project, so add --global"
		}
		return nil, fmt.Errorf("%s is not remembered for %s; %s", g, g.Store(s, global), advice)
	}
	return forget(s, global, false, func(stored Grant) bool {
		return slices.ContainsFunc(grants, func(g Grant) bool { return g.covers(stored) })
	})
}

func remembered(stores []state.Store) (grants []Grant, err error) {
	for _, store := range stores {
		now, err := store.Read()
		if err != nil {
			return nil, err
		}
		grants = append(grants, applying(store, now.Choices)...)
	}
	return grants, nil
}

func (g Grant) covers(stored Grant) bool {
	real, _ := g.resolved()
	if stored.Kind != g.Kind || stored.Key != g.Key {
		return false
	}
	anyPort := g.Kind == report.GrantHost && strings.HasPrefix(stored.Target, g.Target+":")
	return stored.Target == g.Target || stored.Target == real.Target || anyPort
}

// Forget withdraws the trust in the project's settings and, with all, returns
// the remembered grants that it forgot too.
func Forget(s project.Dirs, all, global bool) ([]Stored, error) {
	if err := state.DistrustUsersOwn(s); err != nil {
		return nil, err
	}
	return forget(s, global, true, func(Grant) bool { return all })
}

func forget(s project.Dirs, global, trust bool, matches func(Grant) bool) (removed []Stored, err error) {
	var entries []state.Entry
	if trust && !global {
		entries = append(entries, state.Entry{Event: state.EventRevoked, Target: "the trust in the project's settings"})
	}
	for _, store := range storesOf(s, global) {
		err := store.Update(func(c *state.Choices) error {
			if trust {
				c.Trusted, c.Declined = nil, append(c.Declined, c.Trusted...)
			}
			for _, g := range applying(store, *c) {
				if matches(g) {
					g.setIn(c, false)
					removed, entries = append(removed, Stored{g, store}), append(entries, g.entry(state.EventRevoked, store))
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return removed, record(s, entries)
}
