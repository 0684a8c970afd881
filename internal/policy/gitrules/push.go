package gitrules

import (
	"maps"
	"slices"
	"strings"
)

// remotes is what a config file says about whom git contacts.
type remotes struct {
	urls       map[string][]entry // the url and pushurl entries that count, by remote
	chosen     []entry            // those whose value a plain push or fetch may use as its remote
	promisors  []entry            // likewise for a missing object, which any command may fetch
	overwrites []entry            // those that make a push change refs that it does not name
	submodules []entry            // their URLs
	fetchAll   *entry
	header     bool // it has a remote's section, if only an empty one
	bare       bool
}

func (r remotes) existed() bool { return r.header || len(r.defaults()) > 0 }

// KeepTrace returns next, with an empty section in place of the last remote if
// that has been removed since original. Git ignores the section, and fills it when
// the remote is added again. Without it a later run could add any remote as the first.
func KeepTrace(original, next []byte) []byte {
	if len(next) > MaxConfig || !remotesOf(nil, original).existed() || remotesOf(nil, next).existed() {
		return next
	}
	next = slices.Clone(next)
	if len(next) > 0 && next[len(next)-1] != '\n' {
		next = append(next, '\n')
	}
	return append(next, "[remote \"origin\"]\n"...)
}

// remotesOf reads config on top of the user's own. It finds none in a file that git would reject.
func remotesOf(inherited, config []byte) remotes {
	entries, headers, _ := parseSections(config)
	r := remotes{urls: map[string][]entry{}}
	r.header = slices.ContainsFunc(headers, func(h entry) bool { return h.pattern() == "remote.*" })
	for _, e := range entries {
		r.add(e)
	}
	users, _ := parse(inherited)
	for _, e := range users {
		// The user's choice counts once there is a remote of that name.
		if e.generic() == "fetch.all" || e.generic() == "remote.pushdefault" && r.urls[e.value] != nil {
			r.add(e)
		}
	}
	return r
}

func (r *remotes) add(e entry) {
	switch e.generic() {
	case "remote.*.url", "remote.*.pushurl":
		r.urls[e.subsection] = append(r.urls[e.subsection], e)
	case "remote.pushdefault", "branch.*.remote", "branch.*.pushremote":
		r.chosen = append(r.chosen, e)
	case "extensions.partialclone":
		r.promisors = append(r.promisors, e)
	case "remote.*.promisor", "remote.*.partialclonefilter":
		// A filter alone makes the remote a promisor.
		if e.name != "promisor" || !e.is("false") {
			e.value = e.subsection
			r.promisors = append(r.promisors, e)
		}
	case "remote.*.mirror", "remote.*.push":
		mirrors, forces := e.name == "mirror" && !e.is("false"), e.name == "push" && !isModest(e.value)
		if mirrors || forces {
			r.overwrites = append(r.overwrites, e)
		}
	case "submodule.*.url":
		r.submodules = append(r.submodules, e)
	case "fetch.all":
		if !e.is("false") {
			r.fetchAll = &e
		}
	case "core.bare":
		r.bare = e.is("true")
	}
}

// isModest reports whether a push refspec sends only the current branch, without
// force, to its own name or for review.
func isModest(refspec string) bool {
	return refspec == "HEAD" || strings.HasPrefix(refspec, "HEAD:refs/for/")
}

// targets returns the entries in use for fetching or for pushing. A pushurl
// hides the plain URLs from pushes, unless an empty one clears the list.
func (r remotes) targets(name string, push bool) []entry {
	var plain, forPush []entry
	for _, e := range r.urls[name] {
		if e.name == "url" {
			plain = append(plain, e)
		} else {
			forPush = append(forPush, e)
		}
	}
	switch {
	case !push || len(forPush) == 0:
		return plain
	case slices.ContainsFunc(forPush, func(e entry) bool { return e.value == "" }):
		return append(forPush, plain...)
	}
	return forPush
}

// resolve returns the URLs of the remotes that the entries name, each under the
// key that names it. Git takes an unknown name for a URL.
func (r remotes) resolve(choices []entry, push bool) []entry {
	var found []entry
	for _, choice := range choices {
		urls := r.targets(choice.value, push)
		if len(urls) == 0 && choice.value != "." {
			found = append(found, choice)
		}
		for _, url := range urls {
			choice.value = url.value
			found = append(found, choice)
		}
	}
	return found
}

func (r remotes) names() []string { return slices.Sorted(maps.Keys(r.urls)) }

func (r remotes) isFallback(name string) bool { return name == "origin" || len(r.urls) == 1 }

func (r remotes) isDefault(name string) bool {
	return r.isFallback(name) || slices.ContainsFunc(r.chosen, func(e entry) bool { return e.value == name })
}

// plain returns the URLs that a push or a fetch without arguments may use.
func (r remotes) plain(push bool) []entry {
	var found []entry
	for _, name := range r.names() {
		if r.isFallback(name) {
			found = append(found, r.targets(name, push)...)
		}
	}
	return append(found, r.resolve(r.chosen, push)...)
}

func (r remotes) defaults() []entry { return append(r.plain(true), r.plain(false)...) }

// swept returns the URLs that a plain fetch uses because of fetch.all.
func (r remotes) swept() []entry {
	var all []entry
	for _, name := range r.names() {
		if r.fetchAll != nil {
			all = append(all, entry{section: "fetch", name: "all", value: name})
		}
	}
	return r.resolve(all, false)
}

// without returns the entries whose values none of the others has.
func without(entries []entry, others ...[]entry) []entry {
	known := map[string]bool{}
	for _, e := range slices.Concat(others...) {
		known[e.value] = true
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return known[e.value] })
}

// checkRemotes lets a remote be added with any URL, since git goes there only if
// the user names it. Every URL that git would use unasked, or under a name that
// the user knows, is one that it used before or an approved one. A repository
// that never had a remote has no pushes and fetches to redirect.
func (c Change) checkRemotes(old, next remotes) *Refusal {
	if old.existed() && !next.existed() {
		return &Refusal{Why: "would hide that the repository had a remote"}
	}
	var pushes, fetches []entry
	if old.existed() {
		pushes, fetches = redirected(old, next, true), redirected(old, next, false)
	}
	for _, check := range [...]struct {
		suspects []entry
		effect   string
	}{
		{pushes, "would send pushes to "},
		{fetches, "would make git fetch from "},
		{without(next.swept(), old.swept(), next.plain(false)), "would make every plain fetch contact "},
		{without(next.resolve(next.promisors, false), old.resolve(old.promisors, false)), "would make any git command that misses an object contact "},
		{elsewhere(without(next.submodules, old.submodules), old.plain(false)), "would make git clone a submodule from "},
	} {
		for _, e := range check.suspects {
			if d, plain := parseURL(e.value); !plain || d == (Destination{}) || !c.MayContact(d) {
				return &Refusal{Key: e.key(), Why: check.effect + d.describe(), Destination: d}
			}
		}
	}
	return checkOverwrites(old, next)
}

// redirected returns the new URLs of the default remotes and of those that existed.
func redirected(old, next remotes, push bool) []entry {
	suspects := next.plain(push)
	for _, name := range old.names() {
		suspects = append(suspects, without(next.targets(name, push), old.targets(name, push))...)
	}
	return without(suspects, old.plain(push))
}

// elsewhere returns the entries whose hosts are not those of the usual ones.
func elsewhere(entries, usual []entry) []entry {
	hosts := map[Destination]bool{}
	for _, e := range usual {
		d, _ := parseURL(e.value)
		hosts[d] = d.Host != ""
	}
	return slices.DeleteFunc(entries, func(e entry) bool { d, _ := parseURL(e.value); return hosts[d] })
}

// checkOverwrites keeps a push from forcing or deleting refs that the user did not name.
func checkOverwrites(old, next remotes) *Refusal {
	if !old.existed() && next.bare {
		return nil // git clone --mirror
	}
	for _, e := range next.overwrites {
		name := e.subsection
		unknownToUser := old.urls[name] == nil && next.urls[name] != nil && !next.isDefault(name)
		asBefore := slices.ContainsFunc(old.overwrites, func(o entry) bool {
			sameURLs := len(without(next.targets(name, true), old.targets(o.subsection, true))) == 0
			becomesDefault, gainsWorkTree := !old.isDefault(o.subsection) && next.isDefault(name), old.bare && !next.bare
			return o.renamed(e) && sameURLs && !becomesDefault && !gainsWorkTree
		})
		if !unknownToUser && !asBefore {
			return &Refusal{Key: e.key(), Why: "could make a plain push overwrite or delete branches on the remote"}
		}
	}
	return nil
}

// describe leaves out the URL, which may hold a password.
func (d Destination) describe() string {
	switch {
	case d.Host != "":
		return d.Host + ", which is not an approved host"
	case d.Path != "":
		return d.Path + ", where hooks are not protected"
	}
	return "a URL that cannot be checked"
}
