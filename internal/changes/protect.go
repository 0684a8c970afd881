//go:build linux || darwin

package changes

import (
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/held"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// protect leaves what an undo must not write. It runs outside the sandbox, on
// content that commands chose, and must not do for them what they cannot.
func (u *Undo) protect() {
	matcher := u.store.policy.Matcher()
	for _, c := range u.changes {
		if c.action.acts() {
			if why := u.refusal(c, matcher.Write(c.path), matcher); why != "" {
				c.leaveFor(why)
			}
		}
	}
	// HEAD comes last, since it depends on what becomes of its neighbours.
	for _, c := range u.changes {
		if c.action.acts() && u.wouldAdopt(c) {
			c.leaveFor("it would make a git folder of one that has gained hooks, config or links")
		}
	}
}

func (u *Undo) refusal(c *change, v policy.Verdict, matcher *policy.Matcher) string {
	// An empty folder runs nothing, and neither does a name that is gone.
	inert := !c.before.Exists() || c.before.IsDir()
	grant := "; to restore it all the same, add --allow-write " + report.Quote(u.show(c.path))
	switch {
	case rootOf(c.path, u.roots) == "":
		return "it is outside the folders that the command could write"
	case v.Cause == policy.CauseHidden, v.Cause == policy.CauseDenied:
		return "it is closed to commands by " + v.Rule.Source.String()
	case inert, matcher.Lifted(c.path) && v.Allowed():
		return ""
	case v.Cause == policy.CauseProtected && v.Rule.Role == policy.RoleGitConfig && c.before.saved.ok() && c.to == nil:
		return "" // it is what git obeyed there before, and the guard has checked each change since
	case v.Holdable() && u.userHad(c):
		return ""
	case v.Cause == policy.CauseProtected && (v.Rule.Role != policy.RoleGitHooks || !gitrules.IsInert(c.path)):
		return "it is a protected name" + grant
	case c.before.Kind() != c.now.Kind() && matcher.Pinned(c.path) != nil:
		return "a protected name lies below it"
	case !u.gitObeyedBefore(c):
		return "git would obey it, and did not before" + grant
	}
	return ""
}

// userHad reports whether a command has only brought one of the user's own files in the
// place of another, as a checkout does.
func (u *Undo) userHad(c *change) bool {
	if !c.before.IsFile() || !c.before.saved.ok() || c.to != nil {
		return false
	}
	source, err := u.openBefore(c)
	if err != nil {
		return false
	}
	defer source.Close()
	data, err := io.ReadAll(io.LimitReader(source, maxDiffFile))
	return err == nil && u.heldStore().Had(c.path, &held.File{Mode: fs.FileMode(c.before.Mode).Perm(), Data: data})
}

// gitPart says what git will make of a path once the undo is done, and in which git
// folder. A link among git's own files counts as a hook, since git writes through it.
func (u *Undo) gitPart(p string, link bool) (part gitrules.Part, dir string) {
	above := func(levels int) string {
		dir := policy.Parent(p)
		for range levels {
			dir = policy.Parent(dir)
		}
		return dir
	}
	isGitFolder := func(up int, folded string) bool {
		return gitrules.IsFolder(folded, func(name string) bool {
			head := path.Join(above(up), name)
			return head != p && u.hadOrHas(head)
		})
	}
	stores := func(up int, folded string) bool {
		dir = above(up)
		return isGitFolder(up, folded)
	}
	if link && gitrules.InStorage(policy.Fold(p), stores) {
		return gitrules.Hooks, dir
	}
	part, depth := gitrules.Locate(policy.Fold(p), isGitFolder)
	if part == gitrules.Hooks && gitrules.IsInert(p) {
		part = gitrules.Ordinary
	}
	return part, above(depth)
}

func (u *Undo) hadOrHas(p string) bool {
	now, err := u.tree.stat(p)
	c := u.byPath[p]
	has, had := now.Exists() && !now.IsDir(), c != nil && c.before.HasContent()
	return err != nil || has || had
}

// gitObeyedBefore is true of a nested repository's hook, config or pointer only if
// this very content was in force there when the commands began. It is true of any other file.
func (u *Undo) gitObeyedBefore(c *change) bool {
	part, dir := u.gitPart(c.path, isLink(c.before.State))
	if part == gitrules.Ordinary || part == gitrules.Head {
		return true
	}
	// A command can fake a file's size and time, but not the time of its last change.
	untouched := c.action == moveBack && !c.before.written && c.to.now == c.to.after.State ||
		c.action == setMode && !c.before.written && c.now == c.after.State
	if u.crossed || !c.before.saved.ok() && !untouched {
		return false
	}
	if (part == gitrules.DotGit || part == gitrules.CommonDir) && u.pointsThroughLink(c, part) {
		return false
	}
	if part == gitrules.DotGit || path.Base(dir) == ".git" {
		return true
	}
	if head := u.byPath[dir+"/HEAD"]; head != nil {
		return head.before.HasContent()
	}
	head, _ := u.tree.stat(dir + "/HEAD") // it then has no content
	return head.HasContent() && head.Ctime <= u.start
}

// pointsThroughLink reports whether a link, which may be newer, could lead git elsewhere.
func (u *Undo) pointsThroughLink(c *change, part gitrules.Part) bool {
	if !c.before.IsFile() {
		return true
	}
	source, err := u.openBefore(c)
	if err != nil {
		return true
	}
	defer source.Close()
	text, _ := io.ReadAll(io.LimitReader(source, gitrules.MaxPointer+1)) // a part is judged as it is
	target, ok := gitrules.Target(part, text)
	if !path.IsAbs(target) {
		target = policy.Parent(c.path) + "/" + target
	}
	_, links := new(fspath.Resolver).Resolve(target)
	return !ok || slices.ContainsFunc(links, func(link string) bool { return rootOf(link, u.roots) != "" })
}

// wouldAdopt reports whether c is a HEAD that brings to life what the undo does not restore.
func (u *Undo) wouldAdopt(c *change) (adopts bool) {
	dir := policy.Parent(c.path)
	isHead := gitrules.PartOf(policy.Fold(path.Base(c.path))) == gitrules.Head && c.before.Exists() && !c.before.IsDir()
	if !isHead || c.now.HasContent() || path.Base(dir) == ".git" || gitrules.HoldsBranches(dir) {
		return false
	}
	gained := func(n pack.Name, now pack.State) bool {
		other := u.byPath[n.Path]
		restored := other != nil && (other.action.acts() || other.action == done && other.before.saved.ok())
		old := other == nil && now.Ctime <= u.start && !u.crossed && u.unmoved(policy.Parent(n.Path), dir)
		return !restored && !old
	}
	unlisted := func(string) { adopts = true }
	for _, name := range gitrules.Names() {
		u.tree.walk(dir+"/"+name, func(n pack.Name, now pack.State) bool {
			adopts = adopts || !now.IsDir() && !gitrules.IsInert(n.Base) && gained(n, now)
			return true
		}, unlisted)
	}
	u.tree.walk(dir, func(n pack.Name, now pack.State) bool {
		adopts = adopts || isLink(now) && gained(n, now)
		return policy.Parent(n.Path) != dir || gitrules.IsStorage(policy.Fold(n.Base))
	}, unlisted)
	return adopts
}

func isLink(s pack.State) bool { return s.HasContent() && !s.IsFile() }

// unmoved reports whether no command has put the folders from dir up to top in their places.
func (u *Undo) unmoved(dir, top string) bool {
	for _, other := range u.history {
		moved := false
		if other.end() > u.start {
			err := u.read(other, packSuffix, func(ev event) {
				moved = moved || ev.To != "" && (policy.Within(dir, ev.To) || policy.Within(dir, ev.Path) || policy.Within(ev.To, top) && ev.IsDir())
			})
			moved = moved || err != nil || other.Method == BySnapshot && !slices.Contains(u.entries, other)
		}
		if moved {
			return false
		}
	}
	return true
}

// spareRepositories keeps later work in a repository whole. A commit or a branch
// that was made since may need the objects that the commands added, and any file
// of a repository that they made or moved.
func (u *Undo) spareRepositories() {
	used := map[string]bool{}
	for _, c := range u.changes {
		at := strings.LastIndex(c.path, "/.git/")
		if c.action != remove || at < 0 {
			continue
		}
		dir := c.path[:at+len("/.git")]
		folder := u.byPath[dir]
		isNew, isObject := folder != nil && !folder.before.Exists() && !u.force, strings.Contains(c.path[len(dir):]+"/", "/objects/")
		if !isNew && !isObject {
			continue
		}
		if _, known := used[dir]; !known {
			used[dir] = u.usedSince(dir)
		}
		switch {
		case !used[dir]:
		case isNew:
			c.leaveFor(changedSince + ": the repository has been used")
		case c.from == nil || c.from.action != moveBack:
			c.action = ignore // git collects them if they are not needed
		}
	}
}

// usedSince reports whether a git folder will keep anything that is newer than the commands' start.
func (u *Undo) usedSince(dir string) (used bool) {
	u.tree.walk(dir, func(n pack.Name, now pack.State) bool {
		c := u.byPath[n.Path]
		restored := c != nil && (c.action.acts() || c.action == done)
		used = used || now.IsFile() && !restored && now.Mtime > u.start
		return !used && n.Base != "objects"
	}, func(string) { used = true })
	return used
}
