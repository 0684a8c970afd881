//go:build linux

package guard

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// need is what a call expects of a name. If that is not met the call fails
// anyway, and the sandbox is not to blame.
type need uint8

const (
	needNothing need = iota
	needAbsent
	needPresent
)

func (n need) unmet(e entry) error {
	switch _, err := e.kind(); {
	case err == nil && n == needAbsent:
		return unix.EEXIST
	case errors.Is(err, unix.ENOENT) && n != needPresent, errors.Is(err, unix.EACCES):
		return nil
	default:
		return err
	}
}

// judge returns nil if the guard may change e, errKernel if that is the kernel's
// business, and otherwise the error to fail with.
func (r *request) judge(e entry, n need) error {
	root, guarded := r.rules.root(e.path)
	if isKernels(root) {
		return errKernel
	}
	if root != "" && strings.HasPrefix(fold(e.name), policy.InstallPrefix) {
		return unix.EACCES
	}
	var v policy.Verdict
	if !e.plain {
		v = r.rules.write(e.path)
	}
	switch native := root != "" && !guarded; {
	case native && (v.Allowed() || v.Cause == policy.CauseOutside):
		return errKernel
	case v.Allowed():
		return nil
	}
	d := report.ForPath(report.KindWrite, e.path, r.config.Home, v)
	// A grant of one file in a protected folder would leave the folder read-only.
	inFolder := root != "" && r.uses == 0 && v.Cause == policy.CauseProtected && !d.Remedy.IsZero() &&
		v.Rule.Glob == "" && policy.Within(policy.Parent(e.path), v.Rule.Base)
	outside := root == "" && v.Cause == policy.CauseOutside
	changesInFolder, writesOutside := inFolder && n == needPresent, outside && !r.removes
	if changesInFolder || writesOutside {
		d.Remedy = r.grantFor(e, r.uses)
	}
	if outside && (r.makes == unix.S_IFREG || r.makes == unix.S_IFDIR) {
		d.Narrower = r.grantFor(e, r.makes)
	}
	if err := r.refuse(e, n, d); root != "" {
		return err
	}
	return errKernel
}

// grantFor suggests the narrowest grant under which the call would succeed, as one
// command. A granted path is a mount point, which cannot be replaced.
// A missing one is made beforehand, as a file or a folder by the look of its name.
func (r *request) grantFor(e entry, uses uint32) report.Remedy {
	grant := func(path string) report.Remedy {
		return report.ForPath(report.KindWrite, path, r.config.Home, policy.Verdict{Cause: policy.CauseOutside}).Remedy
	}
	if uses == 0 {
		parent := policy.Parent(e.path)
		if remedy := grant(parent); !remedy.IsZero() {
			return remedy
		}
		return report.Advise("run this outside the sandbox, since it needs all of " + report.Quote(parent))
	}
	folder := uses == unix.S_IFDIR
	if _, err := e.kind(); err == nil || fspath.MeansFolder(e.path) == folder {
		return grant(e.path)
	}
	remedy := report.Allow(report.GrantWrite, e.path)
	if remedy.Create = "file"; folder {
		remedy.Create = "folder"
	}
	return remedy
}

func (r *request) refuse(e entry, n need, d report.Denial) error {
	if err := n.unmet(e); err != nil {
		return err
	}
	r.report(d)
	return unix.EACCES
}

// admit decides whether a new thing of a kind may get the name e. It is for
// things without content: an empty file or folder, a link, a FIFO.
func (r *request) admit(e entry, kind uint32, n need) error {
	if kind == unix.S_IFDIR && r.isParentOfGrant(e) {
		return r.noteWay(e)
	}
	if err := r.judge(e, n); err != nil {
		return err
	}
	return r.admitAt(e, r.placeOf(e), kind, n)
}

// isParentOfGrant reports whether e is a protected folder on the way to a writable
// one. It may then be made, since an empty folder runs nothing.
func (r *request) isParentOfGrant(e entry) bool {
	if !r.rules.leadsToGrant(e.path) {
		return false
	}
	v := r.rules.exact.Write(e.path)
	return v.Cause == policy.CauseProtected && !v.Rule.Final
}

func (r *request) noteWay(e entry) error {
	if err := needAbsent.unmet(e); err != nil {
		return err
	}
	if err := r.exclusive(); err != nil {
		return err
	}
	if !slices.Contains(r.ways, e.path) {
		r.ways = append(r.ways, e.path)
	}
	return nil
}

func (r *request) admitAt(e entry, at place, kind uint32, n need) error {
	if kind == unix.S_IFLNK {
		if d, refused := r.refusesLink(e); refused {
			// A folder that cannot be searched may be anything, but the kernel refuses too.
			if err := e.barred(); err != nil {
				return err
			}
			return r.refuse(e, n, d)
		}
	}
	switch {
	case at.part == gitrules.DotGit && kind == unix.S_IFDIR && !at.known:
		return r.admitDotGit(e, n)
	case at.part == gitrules.Ordinary, at.takes(e, kind):
		return nil
	case at.part != gitrules.Head:
		return r.refuse(e, n, r.gitDenial(e.path, at.what()))
	case kind == unix.S_IFDIR:
		return nil
	}
	return r.adopt(e.dir, policy.Parent(e.path))
}

// refusesLink says why no link may be at e, which is otherwise writable.
func (r *request) refusesLink(e entry) (report.Denial, bool) {
	if rule := r.rules.through(e.path); rule != nil {
		d := report.ForPath(report.KindWrite, e.path, r.config.Home, closedBy(rule))
		d.Rule, d.Remedy = "a link here would stand in for "+rule.String()+": "+d.Rule, report.Advise("make it a folder")
		return d, true
	}
	if ref, ok := r.divertedBy(e.path); ok {
		d := r.gitDenial(e.path, "a link here would lead git astray, since "+ref.file+" names this path")
		d.Remedy = report.Advise("make it a folder, or make the link outside the sandbox")
		return d, true
	}
	if r.inStorage(e) && !gitrules.IsOwnLink(e.name, r.linkTarget) && !r.rules.exact.Lifted(e.path) {
		return r.linkDenial(e.path), true
	}
	return report.Denial{}, false
}

// holdsGitFolders reports whether path is where submodules and worktrees point to.
func holdsGitFolders(path string) bool {
	path = fold(path) + "/"
	return strings.Contains(path, "/.git/modules/") || strings.Contains(path, "/.git/worktrees/")
}

// dismiss decides whether the name e may be taken away.
func (r *request) dismiss(e entry) (place, error) {
	if err := r.judge(e, needPresent); err != nil {
		return place{}, err
	}
	if err := r.aloneForHead(e); err != nil {
		return place{}, err
	}
	at := r.placeOf(e)
	if at.known && !at.takes(e, unix.S_IFREG) {
		d := r.gitDenial(e.path, at.what())
		if at.isConfig() { // a grant would let every later command make git run a program
			d.Remedy = report.Advise("remove it outside the sandbox")
		}
		return at, r.refuse(e, needPresent, d)
	}
	return at, nil
}

// aloneForHead holds the tree alone for any change to a HEAD. Another call may
// have just taken its folder for a git folder, or for none, and be about to act.
func (r *request) aloneForHead(e entry) error {
	if isHead(e) {
		return r.exclusive()
	}
	return nil
}
