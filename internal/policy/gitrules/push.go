package gitrules

import (
	"maps"
	"slices"
)

// remotes is what a config file says about pushing.
type remotes struct {
	urls   map[string][]entry // the url or else pushurl entries, by remote
	chosen []entry            // those whose value a plain `git push` may use as its remote
	header bool               // it has a remote's section, if only an empty one
}

func (r remotes) existed() bool { return r.header || len(r.defaults()) > 0 }

// KeepTrace returns next, with an empty section in place of the last remote if
// that has been removed since original. Git ignores the section, and fills it when
// the remote is added again. Without it a later run could add any remote as the first.
func KeepTrace(original, next []byte) []byte {
	if len(next) > MaxConfig || !remotesOf(original).existed() || remotesOf(next).existed() {
		return next
	}
	next = slices.Clone(next)
	if len(next) > 0 && next[len(next)-1] != '\n' {
		next = append(next, '\n')
	}
	return append(next, "[remote \"origin\"]\n"...)
}

// remotesOf finds none in a file that git would reject.
func remotesOf(config []byte) remotes {
	entries, headers, _ := parseSections(config)
	r := remotes{urls: map[string][]entry{}}
	r.header = slices.ContainsFunc(headers, func(h entry) bool { return h.pattern() == "remote.*" })
	pushURLs := map[string][]entry{}
	for _, e := range entries {
		switch {
		case !e.steersPushes():
		case e.name == "url":
			r.urls[e.subsection] = append(r.urls[e.subsection], e)
		case e.name == "pushurl":
			pushURLs[e.subsection] = append(pushURLs[e.subsection], e)
		default:
			r.chosen = append(r.chosen, e)
		}
	}
	for name, list := range pushURLs {
		// An empty value clears the list, and git falls back to the plain URLs.
		if slices.ContainsFunc(list, func(e entry) bool { return e.value == "" }) {
			list = append(list, r.urls[name]...)
		}
		r.urls[name] = list
	}
	return r
}

// defaults returns the URLs that a push without arguments may use, each under
// the key that makes it so.
func (r remotes) defaults() []entry {
	var found []entry
	for name, urls := range r.urls {
		if name == "origin" || len(r.urls) == 1 {
			found = slices.Clone(urls)
		}
	}
	for _, choice := range r.chosen {
		urls, known := r.urls[choice.value]
		if !known && choice.value != "." {
			found = append(found, choice)
		}
		for _, url := range urls {
			choice.value = url.value
			found = append(found, choice)
		}
	}
	return found
}

// checkPushes lets a remote be added with any URL, since nothing is pushed there
// unless the user names it. The remotes that existed, and the default, keep
// their URLs or get approved ones. A repository that never had a remote has no pushes.
func (c Change) checkPushes(old, next remotes) *Refusal {
	usual := map[string]bool{}
	for _, e := range old.defaults() {
		usual[e.value] = true
	}
	if !old.existed() {
		return nil
	}
	if !next.existed() {
		return &Refusal{Why: "would hide that the repository had a remote"}
	}
	suspects := next.defaults()
	for _, name := range slices.Sorted(maps.Keys(old.urls)) {
		for _, e := range next.urls[name] {
			if !slices.ContainsFunc(old.urls[name], func(o entry) bool { return o.value == e.value }) {
				suspects = append(suspects, e)
			}
		}
	}
	for _, e := range suspects {
		if usual[e.value] {
			continue
		}
		if d, _ := parseURL(e.value); d == (Destination{}) || !c.MayPush(d) {
			return &Refusal{Key: e.key(), Why: "would send pushes to " + d.describe(), Destination: d}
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
