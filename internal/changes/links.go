//go:build linux || darwin

package changes

import (
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
)

// maxSearch bounds the names that are looked at to find a file's other names.
const maxSearch = 200_000

// addOtherNames finds the hard links that the commands never named, of files that
// have lost a name. That name is to be linked to them again, and they may have
// been changed through it.
func (u *Undo) addOtherNames() {
	wanted := map[inode]*original{}
	for _, c := range u.changes {
		if o := c.before; o.written && !c.stayed && int(o.Links) > len(o.names) {
			wanted[inodeIn(o.State)] = o
		}
	}
	if len(wanted) == 0 {
		return
	}
	budget := maxSearch
	visit := func(n pack.Name, now pack.State) bool {
		o := wanted[inodeIn(now)]
		otherName := o != nil && u.byPath[n.Path] == nil && now.Kind() == o.Kind()
		if editedSince := otherName && now.Ctime > u.end && edited(now, o.State); otherName && !editedSince {
			c := u.at(n.Path)
			c.before, c.after, c.stayed = o, fileVersion{State: now}, true
			c.idle = now.Ctime > u.end
			o.names = append(o.names, c)
		}
		budget--
		return budget > 0
	}
	for _, root := range u.store.snapshotRoots(u.roots) {
		u.tree.walk(root, visit, nil)
	}
	u.sort()
}

// anchor returns the name of a file that keeps its inode through the undo, if any.
func (o *original) anchor() *change {
	keeps := func(c *change) bool { return c.action == done || c.action == setMode || c.action == rewrite }
	i := slices.IndexFunc(o.names, func(c *change) bool { return keeps(c) && c.stayed })
	if i < 0 {
		i = slices.IndexFunc(o.names, keeps)
	}
	if i < 0 {
		return nil
	}
	return o.names[i]
}

// relink replaces what has become a mere copy of the file that it was a name of.
func (u *Undo) relink() {
	for _, c := range u.changes {
		if len(c.before.names) < 2 || c != c.before.names[0] {
			continue
		}
		anchor := c.before.anchor()
		for _, name := range c.before.names {
			if name.action == done && !name.now.SameInode(anchor.now) && u.conflict(name) == "" {
				name.action = replace
				u.findSource(name)
			}
		}
	}
}
