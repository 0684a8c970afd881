package profile

import (
	"fmt"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/sbpl"
)

// rule is one alternative of a path rule.
type rule struct {
	pattern
	origin *policy.PathRule
}

func parseRules(list []policy.PathRule) ([]rule, error) {
	var rules []rule
	for i := range list {
		origin := &list[i]
		patterns, err := patternsOf(*origin)
		if err != nil {
			return nil, fmt.Errorf("the pattern %q (%s): %w", origin, origin.Source, err)
		}
		for _, p := range patterns {
			rules = append(rules, rule{p, origin})
		}
	}
	return rules, nil
}

func filtersOf(rules []rule, b bias) []sbpl.Filter {
	filters := make([]sbpl.Filter, len(rules))
	for i, r := range rules {
		filters[i] = r.covering(b)
	}
	return filters
}

// fileRules is policy.Files in the form that the profile needs.
type fileRules struct {
	matcher               *policy.Matcher
	allowWrite, denyWrite []rule
	allowRead, denyRead   []rule
	protect, unprotect    []rule
}

func parseFiles(p *policy.Policy) (*fileRules, error) {
	f := &fileRules{matcher: policy.NewMatcher(p.Files, true)}
	for _, list := range []struct {
		to   *[]rule
		from []policy.PathRule
	}{
		{&f.allowWrite, p.Files.AllowWrite}, {&f.denyWrite, p.Files.DenyWrite},
		{&f.allowRead, p.Files.AllowRead}, {&f.denyRead, p.Files.DenyRead},
		{&f.protect, p.Files.Protect}, {&f.unprotect, p.Files.Unprotect},
	} {
		var err error
		if *list.to, err = parseRules(list.from); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *fileRules) write(w *sbpl.Writer) {
	w.Comment("Readable and writable")
	// realpath and git status look at names that they do not open.
	w.AllowAll("file-read* file-read-metadata")
	w.Allow("file-write*", filtersOf(f.allowWrite, narrow)...)

	w.Comment("Hidden")
	w.Deny("file-read* file-write* file-clone", f.hidden()...)
	// The clone of a folder is checked at its top alone.
	folder := sbpl.Form("vnode-type DIRECTORY")
	w.Deny("file-clone", sbpl.All(folder, f.public()))

	w.Comment("Read-only and protected")
	w.Deny("file-write*", append(filtersOf(f.denyWrite, wide), f.protected()...)...)
	w.Deny("file-write-create", f.lookalikes()...)

	w.Comment("Folders that stay in place")
	// Making one counts too: a rename that brings its contents along looks the same.
	w.Deny("file-write-create file-write-unlink", sbpl.Each("literal", f.pinned()...)...)
	f.writeRoots(w, folder)
}

// writeRoots keeps a grant from becoming a link, which a later run would
// follow, and the outermost folders from being removed.
func (f *fileRules) writeRoots(w *sbpl.Writer, folder sbpl.Filter) {
	var links, outermost []sbpl.Filter
	for _, r := range f.allowWrite {
		if len(r.glob) > 0 {
			continue
		}
		root := sbpl.Match("literal", r.dir())
		links = append(links, sbpl.All(sbpl.Form("vnode-type SYMLINK"), root))
		if !f.matcher.Write(policy.Parent(r.dir())).Allowed() {
			outermost = append(outermost, sbpl.All(folder, root))
		}
	}
	w.Deny("file-write-create", links...)
	w.Deny("file-write-unlink", outermost...)
}

func (f *fileRules) private() []rule {
	return slices.DeleteFunc(slices.Clone(f.allowWrite), func(r rule) bool { return r.origin.Role != policy.RolePrivate })
}

// public matches outside the private folders.
func (f *fileRules) public() sbpl.Filter {
	var parts []sbpl.Filter
	for _, private := range filtersOf(f.private(), narrow) {
		parts = append(parts, sbpl.Not(private))
	}
	return sbpl.Form("require-all", parts...)
}

// hidden mirrors Matcher.Read.
func (f *fileRules) hidden() []sbpl.Filter {
	grants := slices.Concat(f.allowRead, f.allowWrite)
	var filters []sbpl.Filter
	for _, denial := range f.denyRead {
		var exceptions []exception
		for _, grant := range grants {
			if policy.Reopens(grant.origin, denial.origin, true) {
				exceptions = append(exceptions, exception{grant.pattern, policy.Reopens(grant.origin, denial.origin, false)})
			}
		}
		if filter, ok := closing(denial.pattern, exceptions); ok {
			filters = append(filters, filter)
		}
	}
	return filters
}

// protected mirrors the protections in Matcher.Write.
func (f *fileRules) protected() []sbpl.Filter {
	var lifts []exception
	for _, r := range f.unprotect {
		lifts = append(lifts, exception{r.pattern, true})
	}
	for _, r := range f.allowWrite {
		if r.origin.Glob == "" && r.origin.Role == policy.RoleListed {
			lifts = append(lifts, exception{r.pattern, true})
		}
	}
	var filters []sbpl.Filter
	for _, r := range f.protect {
		if r.origin.Final {
			filters = append(filters, r.covering(wide))
		} else if filter, ok := closing(r.pattern, lifts); ok {
			filters = append(filters, filter)
		}
	}
	return filters
}

// pinned lists the paths for which Matcher.Pinned has an answer, without
// those that cannot be written anyway.
func (f *fileRules) pinned() []string {
	var dirs []string
	seen := map[string]bool{}
	for _, r := range slices.Concat(f.protect, f.denyWrite, f.denyRead) {
		dir := r.dir()
		if len(r.glob) == 0 {
			dir = policy.Parent(dir)
		}
		for ; !seen[dir]; dir = policy.Parent(dir) {
			if seen[dir] = true; f.matcher.Write(dir).Allowed() {
				dirs = append(dirs, dir)
			}
		}
	}
	slices.Sort(dirs)
	return dirs
}
