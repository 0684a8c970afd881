//go:build linux

package planner

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/placeholder"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// place adds the mount, if any, that p needs.
func (b *builder) place(p string) error {
	above := b.enclosing(p)
	if content, ok := b.Replace[p]; ok {
		b.exclude(p, above, false)
		return b.mount(plan.Mount{Kind: plan.Replaced, Path: p, Content: content}, above)
	}
	if content, ok := b.Adapt[p]; ok {
		return b.mount(plan.Mount{Kind: plan.Replaced, Path: p, Content: content}, above)
	}
	if i := slices.IndexFunc(b.Policy.Layers, func(l policy.Layer) bool { return l.Path == p }); i >= 0 {
		b.addLayer(b.Policy.Layers[i], above)
		return nil
	}
	verdict := b.matcher.Write(p)
	want := b.kind(p, verdict)
	if b.showsLayer(above) && b.settledInLayer(p, verdict) {
		return nil
	}
	switch {
	case want == above.Kind || want != plan.Hidden && isKernelTree(p):
		return nil
	case p == "/" && want == plan.Hidden:
		return fmt.Errorf("%s: hiding / would hide the command too; deny the folders that matter, such as ~", verdict.Rule.Source)
	case p == "/":
		above.Kind = want
		return nil
	case want == plan.Writable:
		return b.open(p, verdict.Rule, above)
	case want == plan.Hidden && above.Kind == plan.Writable && !b.Features.Guard && b.matcher.Sealed(p):
		// It must not come into being either.
		return b.hold(b.hiding(p, verdict.Rule, above), verdict.Rule, above)
	case want == plan.Hidden:
		err := b.mount(b.hiding(p, verdict.Rule, above), above)
		b.exclude(p, above, b.mounts[p] != nil && b.mounts[p].Type == plan.Folder)
		return err
	case above.Kind == plan.Writable:
		return b.close(p, verdict.Rule, above)
	}
	return b.mount(plan.Mount{Kind: plan.ReadOnly, Path: p}, above)
}

// hiding returns the mount for a hidden path. A store's tool knows what a file that it may
// not read means. Programs that are written for srt expect an empty folder, but in a
// work tree git would take that for a deletion.
func (b *builder) hiding(p string, rule *policy.PathRule, above *plan.Mount) plan.Mount {
	listed := rule.Role == policy.RoleListed
	return plan.Mount{Kind: plan.Hidden, Path: p, Device: listed, Searchable: listed && b.Policy.SRT && above.Kind != plan.Writable}
}

func (b *builder) kind(p string, v policy.Verdict) plan.Kind {
	liftsByPattern := func(r policy.PathRule) bool { return r.Base == p && r.Glob != "" }
	switch {
	case v.Allowed():
		return plan.Writable
	case v.Cause == policy.CauseHidden:
		return plan.Hidden
	case v.Cause == policy.CauseOutside && (b.opened[p] || policy.Below(p, b.opened)):
		return plan.Writable
	case v.Cause == policy.CauseProtected && b.opened[p] && slices.ContainsFunc(b.files.Unprotect, liftsByPattern):
		return plan.Writable // as for a confined agent's own state, which lies beside its configuration
	}
	return plan.ReadOnly
}

// exclude has Landlock hide p too. That fixes the readable entries of each folder
// above p, so it cannot be done below one in which the command makes files.
func (b *builder) exclude(p string, above *plan.Mount, folder bool) {
	if layer := b.layerOf(p); layer != nil {
		if !folder {
			b.hidden[layer.Path] = false // the host's folder, which may be mounted elsewhere too
		}
		return
	}
	if above.Kind != plan.ReadOnly || isKernelTree(p) {
		return
	}
	for above.Kind != plan.Writable && above.Path != "/" {
		above = b.enclosing(policy.Parent(above.Path))
	}
	if above.Kind != plan.Writable {
		b.hidden[p] = folder
	}
}

func missing(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) }

// mount adds m if its path exists.
func (b *builder) mount(m plan.Mount, above *plan.Mount) error {
	info, err := fspath.Lstat(m.Path)
	switch {
	case missing(err):
		return nil
	case errors.Is(err, fs.ErrPermission) && (above.Kind != plan.Writable || !ownsWay(m.Path)):
		return nil // out of the command's reach too
	case err != nil:
		return &fs.PathError{Op: "lstat", Path: m.Path, Err: err}
	}
	b.add(m, above, info)
	return nil
}

// add adds m, for the file that info describes.
func (b *builder) add(m plan.Mount, above *plan.Mount, info fspath.Info) {
	switch {
	case info.IsDir():
		m.Type = plan.Folder
	case info.IsLink():
		if above.Kind == plan.Hidden {
			b.links = append(b.links, m.Path)
		}
		if above.Kind != plan.Writable {
			return // only its target can be read or written
		}
		m.Kind, m.Type = plan.ReadOnly, plan.Link
	}
	if m.Kind == plan.ReadOnly || m.Kind == plan.Writable {
		m.Source, m.Identity, m.Covered = m.Path, plan.Identity{Device: info.Device, Inode: info.Inode}, above.Kind == plan.Hidden
	}
	b.mounts[m.Path] = &m
	if above.Kind == plan.Writable && (!b.Features.Guard || b.private(above)) {
		for dir := policy.Parent(m.Path); len(dir) > len(above.Path); dir = policy.Parent(dir) {
			b.pins[dir] = true
		}
	}
}

// existing returns p or the nearest of its ancestors that can be seen.
func existing(p string) (string, fspath.Info) {
	for ; ; p = policy.Parent(p) {
		if info, err := fspath.Lstat(p); err == nil || p == "/" {
			return p, info
		}
	}
}

// ownsWay reports whether the command could unlock the folder that bars p.
func ownsWay(p string) bool {
	_, info := existing(p)
	return info.IsUsers()
}

func (b *builder) private(m *plan.Mount) bool {
	return m.Source == b.Dirs.Temp || m.Source == b.Dirs.Cache
}

// open makes p writable, on a placeholder if it is granted and does not exist.
func (b *builder) open(p string, rule *policy.PathRule, above *plan.Mount) error {
	m := plan.Mount{Kind: plan.Writable, Path: p}
	askedFor := rule == nil || rule.Role == policy.RoleListed
	if !askedFor && !b.matcher.Lifted(p) {
		return b.mount(m, above)
	}
	if err := b.Failed[p]; err != nil {
		if askedFor {
			b.notice("%s stays unwritable: %v", p, err)
		}
		return nil
	}
	b.mountOn(Placeholder{Path: p, Root: "/", Shape: placeholder.Shape{File: !b.opened[p] && !fspath.MeansFolder(p)}}, m, above)
	return nil
}

// close makes p, which lies in a writable folder, read-only.
func (b *builder) close(p string, rule *policy.PathRule, above *plan.Mount) error {
	if b.Features.Guard && !b.private(above) {
		if b.leftToGuard(p, rule) {
			return nil
		}
		return b.mount(plan.Mount{Kind: plan.ReadOnly, Path: p}, above)
	}
	return b.hold(plan.Mount{Kind: plan.ReadOnly, Path: p}, rule, above)
}

// hold adds m, on a placeholder if its path does not exist.
func (b *builder) hold(m plan.Mount, rule *policy.PathRule, above *plan.Mount) error {
	if err := b.Failed[m.Path]; err != nil {
		return b.closeFolder(m, above, err)
	}
	b.mountOn(Placeholder{Path: m.Path, Root: above.Path, Shape: closedShape(m.Path, rule)}, m, above)
	return nil
}

// mountOn adds m, and asks for a placeholder in case its path is missing or another run's.
func (b *builder) mountOn(point Placeholder, m plan.Mount, above *plan.Mount) {
	info, err := fspath.Lstat(m.Path)
	if point.Missing = err != nil; point.Missing && !point.Shape.File {
		info.Mode = fs.ModeDir
	}
	b.draft.Placeholders = append(b.draft.Placeholders, point)
	b.add(m, above, info)
}

// closeFolder stands in for m, whose placeholder could not be made. What stopped
// us need not stop the command, which can change a folder's mode or free some
// space. So the folder itself is closed.
func (b *builder) closeFolder(m plan.Mount, above *plan.Mount, err error) error {
	dir, info := existing(m.Path)
	if dir == m.Path {
		return b.mount(m, above)
	}
	if errors.Is(err, fs.ErrPermission) && !info.IsUsers() || errors.Is(err, unix.EROFS) {
		return nil
	}
	if info.IsDir() {
		b.notice("%s is read-only, since a name in it cannot be protected otherwise: %v", dir, err)
	}
	if dir == above.Path {
		above.Kind = plan.ReadOnly
		return nil
	}
	return b.mount(plan.Mount{Kind: plan.ReadOnly, Path: dir}, above)
}

// leftToGuard reports whether p gets no mount: it is missing or a link, git
// may replace it, or something in it may still be made.
func (b *builder) leftToGuard(p string, rule *policy.PathRule) bool {
	if info, err := fspath.Lstat(p); err != nil || info.IsLink() || rule.Role == policy.RoleGitConfig || rule.Role == policy.RoleGitPointer {
		return true
	}
	if b.unfinished == nil {
		b.unfinished = b.aboveMissingGrants()
	}
	return b.unfinished[p]
}

// aboveMissingGrants returns the folders that hold a writable path which does
// not exist yet.
func (b *builder) aboveMissingGrants() map[string]bool {
	dirs := map[string]bool{}
	for _, r := range slices.Concat(b.files.Unprotect, b.files.AllowWrite) {
		if _, err := fspath.Lstat(r.Base); err != nil && b.matcher.Write(r.Base).Allowed() {
			for dir := r.Base; !dirs[dir]; dir = policy.Parent(dir) {
				dirs[dir] = true
			}
		}
	}
	return dirs
}

// closedShape picks a placeholder that the host's programs take for nothing.
// That is a folder that git ignores, unless they would try to read it.
func closedShape(p string, rule *policy.PathRule) placeholder.Shape {
	switch {
	case rule == nil:
	case rule.Role == policy.RoleGitPointer && gitrules.PartOf(filepath.Base(p)) == gitrules.CommonDir:
		return placeholder.Shape{File: true, Content: ".\n"}
	case rule.Role == policy.RoleGitConfig, filepath.Base(p) == ".gitconfig":
		return placeholder.Shape{File: true}
	case rule.Role == policy.RoleOwn && strings.HasSuffix(p, ".json"), filepath.Base(p) == ".claude.json":
		return placeholder.Shape{File: true, Content: "{}\n"}
	case rule.Role == policy.RoleName && rule.Glob == "":
		if content, ok := bashFile(filepath.Base(p)); ok {
			return placeholder.Shape{File: true, Content: content}
		}
	}
	return placeholder.Shape{Ignored: true}
}

// bashFile gives the content of a placeholder that the host's bash would read. A
// login shell reads only the first of its three files that exists.
func bashFile(name string) (content string, ok bool) {
	switch name {
	case ".bash_profile":
		return "if [ -f ~/.bash_login ]; then . ~/.bash_login; elif [ -f ~/.profile ]; then . ~/.profile; fi\n", true
	case ".bash_login":
		return "if [ -f ~/.profile ]; then . ~/.profile; fi\n", true
	}
	return "", name == ".profile" || name == ".bashrc" || name == ".bash_logout"
}
