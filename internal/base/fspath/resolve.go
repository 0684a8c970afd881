// Package fspath looks at the host's files for the code that makes rules and plans.
// It resolves symbolic links in paths that need not exist, and notes what it has
// seen, so that a Memo can tell when a result is out of date.
package fspath

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxLinks is the kernel's own limit on the links in one path.
const maxLinks = 40

// Real returns the absolute path p with every link resolved. What does not
// exist, or cannot be looked at, is kept as written.
func Real(p string) string {
	resolved, _ := new(Resolver).Resolve(p)
	return resolved
}

// Resolver resolves many paths and looks at each shared ancestor once. The
// zero value is ready to use.
type Resolver struct {
	seen map[string]entry

	// Barred lists the paths that could not be looked at for want of permission.
	Barred []string
}

type entry struct {
	exists bool
	plain  bool   // the path has no link in it, and is none
	target string // of a link
}

// Resolve is Real, and also returns the location of each link it followed.
func (r *Resolver) Resolve(p string) (resolved string, links []string) {
	resolved = "/"
	rest := p
	// Most paths share their folder with an earlier one.
	if slash := strings.LastIndexByte(p, '/'); slash > 0 && r.seen[p[:slash]].plain {
		resolved, rest = p[:slash], p[slash+1:]
	}
	for rest != "" {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == "" {
			continue
		}
		next := join(resolved, name)
		target := r.look(next).target
		if target == "" || len(links) == maxLinks {
			resolved = next
			continue
		}
		links = append(links, next)
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = target + "/" + rest
	}
	return resolved, links
}

func join(dir, name string) string {
	switch {
	case name == "." || name == "..":
		return filepath.Join(dir, name)
	case dir == "/":
		return dir + name
	}
	return dir + "/" + name
}

// Exists reports whether anything is at the resolved path p.
func (r *Resolver) Exists(p string) bool { return r.look(p).exists }

// look examines a path whose folder is resolved.
func (r *Resolver) look(p string) entry {
	if e, ok := r.seen[p]; ok {
		return e
	}
	var e entry
	dir := p[:max(1, strings.LastIndexByte(p, '/'))]
	parent, known := r.seen[dir]
	if !known || parent.exists {
		if kind, err := typeOf(p); err == nil {
			e.exists = true
			if kind == fs.ModeSymlink {
				// A link that vanished meanwhile is a plain name again.
				e.target, _ = Readlink(p)
			}
		} else if os.IsPermission(err) {
			r.Barred = append(r.Barred, p)
		}
	}
	plainWay := parent.plain || dir == "/"
	e.plain = e.target == "" && plainWay
	if r.seen == nil {
		r.seen = map[string]entry{}
	}
	r.seen[p] = e
	return e
}
