package gitrules

import "slices"

// MaxConfig is the size of the largest config file that is checked.
const MaxConfig = 1 << 20

// Change is the replacement of a repository's config file.
type Change struct {
	Old, New []byte

	// Original is the file as the host last left it. Pushes are judged against
	// it, so that removing a remote and adding it again changes nothing.
	Original []byte

	// Overlay marks a config.worktree, which is read on top of another file.
	Overlay bool

	// Inherited is what the user's own files say: see Inherit.
	Inherited []byte

	MayContact  func(Destination) bool
	MayCheckOut func(worktree string) bool
}

// Refusal says why a change is not harmless.
type Refusal struct {
	Key string // empty if the file as a whole is at fault
	Why string // a clause that follows the key

	Destination Destination // where git would go, if that is the reason
}

func (r *Refusal) String() string {
	if r.Key == "" {
		return "git config " + r.Why
	}
	return "git config " + r.Key + " " + r.Why
}

// Check returns nil if the change makes git start no program that it would not
// have started before, and contact no new place that is not approved.
func (c Change) Check() *Refusal {
	if len(c.New) > MaxConfig {
		return &Refusal{Why: "is too large to check"}
	}
	next, err := parse(c.New)
	if err != nil {
		return &Refusal{Why: "cannot be checked: " + err.Error()}
	}
	// A broken file made git stop, so everything in its successor is new.
	old, _ := parse(c.Old)
	if r := checkUnlisted(unlisted(old), unlisted(next)); r != nil {
		return r
	}
	before := make(map[entry]bool, len(old))
	for _, e := range old {
		before[e] = true
	}
	for _, e := range next {
		switch {
		case before[e]:
		case e.key() == "core.worktree" && !c.MayCheckOut(e.value):
			return &Refusal{Key: e.key(), Why: "would make git write where the sandbox may not"}
		case c.Overlay && e.steersRemotes(), c.Overlay && e.key() == "core.bare" && !e.is("true"):
			return &Refusal{Key: e.key(), Why: "could redirect pushes or fetches from a worktree's own config"}
		}
	}
	return c.checkRemotes(remotesOf(c.Inherited, c.Original), remotesOf(c.Inherited, c.New))
}

// ChangesUnlisted reports whether next is a sound config that adds, changes or drops
// an entry that is not known to be harmless.
func ChangesUnlisted(old, next []byte) bool {
	before, _ := parse(old) // as in Check
	after, err := parse(next)
	return err == nil && len(next) <= MaxConfig && checkUnlisted(unlisted(before), unlisted(after)) != nil
}

func unlisted(entries []entry) []entry {
	return slices.DeleteFunc(slices.Clone(entries), entry.harmless)
}

// checkUnlisted wants the entries that are not known to be harmless to stay as
// they are, in order: dropping core.hooksPath can wake hooks, and the last value
// of a key wins.
func checkUnlisted(old, next []entry) *Refusal {
	for _, e := range next {
		i := slices.IndexFunc(old, func(o entry) bool { return o.renamed(e) || !o.travels() })
		if i < 0 || !old[i].renamed(e) {
			if i >= 0 && slices.ContainsFunc(old, e.renamed) {
				return removal(old[i])
			}
			return &Refusal{Key: e.key(), Why: e.danger()}
		}
		old = old[i+1:]
	}
	if i := slices.IndexFunc(old, func(o entry) bool { return !o.travels() }); i >= 0 {
		return removal(old[i])
	}
	return nil
}

// danger says what is wrong with an entry that is not harmless.
func (e entry) danger() string {
	if _, known := e.harmlessValues(); known {
		return "is not harmless with that value: it could make git contact, overwrite or run something unasked"
	}
	return "is not known to be harmless: it could make git run a program outside the sandbox"
}

func removal(e entry) *Refusal {
	return &Refusal{Key: e.key(), Why: "is not known to be harmless, so it cannot be removed or moved"}
}

// travels reports whether the entry goes along when its branch, remote or
// submodule is renamed or removed.
func (e entry) travels() bool {
	return e.scoped && (e.section == "branch" || e.section == "remote" || e.section == "submodule")
}

func (e entry) renamed(other entry) bool {
	if e.travels() {
		other.subsection = e.subsection
	}
	return e == other
}
