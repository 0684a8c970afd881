//go:build linux || darwin

package changes

import (
	"path"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
)

// event is a record, with where it comes from.
type event struct {
	pack.Record
	by      *entry
	content content

	// repairs marks the record of an undo that is being continued.
	repairs bool
}

// fileVersion is what was at a path at some time.
type fileVersion struct {
	pack.State
	saved content // none if it was lost, or never had to be saved
}

func (e *event) version() fileVersion { return fileVersion{e.State, e.content} }

// original is a file or folder from before the first command. Its hard links share one.
type original struct {
	fileVersion
	written bool // its content has been at risk, and was saved then or lost
	names   []*change
}

// node is something that has a name while the records are replayed.
type node struct {
	children map[string]*node // nil for a name that has been vacated
	origin   string           // its path at the start; empty if it was made since
	original *original        // nil until a record tells of it

	by          *entry // who touched it last
	first, last int64  // and when it was touched
	left        *event // how it was left, unless it has been touched again
	foreign     bool   // somebody else changed it between two of the commands
}

type inode struct{ dev, ino uint64 }

func inodeIn(s pack.State) inode { return inode{s.Dev, s.Ino} }

// replay follows records through a model of the tree that holds only what they name.
type replay struct {
	root    node
	origins map[string]*node
	linked  map[inode]*original
	shared  map[inode]int64 // when a file with several names was last changed
}

func newReplay() *replay {
	return &replay{root: node{origin: "/"}, origins: map[string]*node{}, linked: map[inode]*original{}, shared: map[inode]int64{}}
}

// folder returns the node for the folder of p, and p's name in it. It is nil if
// the model has no such folder, unless insist is set.
func (r *replay) folder(p string, insist bool) (*node, string) {
	at := &r.root
	for start := 1; at != nil; {
		end := strings.IndexByte(p[start:], '/')
		if end < 0 {
			break
		}
		at, start = r.child(at, p[:start+end], insist), start+end+1
	}
	return at, path.Base(p)
}

// child returns the node at p. What no record has named has been there from the
// start, unless its folder is new. With insist it is there in any case, so that
// somebody else has put it there.
func (r *replay) child(parent *node, p string, insist bool) *node {
	name := path.Base(p)
	n, named := parent.children[name]
	switch {
	case n != nil:
		return n
	case !named && parent.origin != "":
		n = &node{origin: path.Join(parent.origin, name)}
	case !insist:
		return nil
	case r.origins[p] == nil:
		n = &node{origin: p}
	default:
		n = &node{foreign: true}
	}
	parent.put(name, n)
	return n
}

func (n *node) put(name string, child *node) {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	n.children[name] = child
}

func (n *node) hasVacated(name string) bool {
	child, named := n.children[name]
	return named && child == nil
}

func (r *replay) apply(e *event) {
	parent, name := r.folder(e.Path, e.Op != pack.Left)
	if e.Op == pack.Create {
		parent.put(name, &node{by: e.by, first: e.Time, last: e.Time})
		return
	}
	// A recorder that is killed can leave two records of one folder's removal.
	if e.Op == pack.Remove && e.IsDir() && parent.hasVacated(name) {
		return
	}
	var n *node
	if parent != nil {
		n = r.child(parent, e.Path, e.Op != pack.Left)
	}
	if n == nil {
		return
	}
	r.meet(n, e)
	if e.Op == pack.Left {
		n.left, n.by = e, e.by
		return
	}
	r.touch(n, e)
	switch e.Op {
	case pack.Remove, pack.Replace:
		parent.put(name, nil)
		if e.Links == 1 {
			delete(r.linked, inodeIn(e.State)) // the number is free for another file
		}
	case pack.Move, pack.Exchange:
		target, targetName := r.folder(e.To, true)
		var other *node
		if e.Op == pack.Exchange {
			other = r.child(target, e.To, true)
		}
		parent.put(name, other)
		target.put(targetName, n)
	default:
	}
}

// meet learns what a node was at the start from the first record that tells of it.
func (r *replay) meet(n *node, e *event) {
	if n.origin == "" || n.original != nil {
		return
	}
	if n.original = r.linked[inodeIn(e.State)]; n.original == nil {
		n.original = &original{fileVersion: fileVersion{State: e.State}}
	}
	if e.Links > 1 && !e.IsDir() {
		r.linked[inodeIn(e.State)] = n.original
	}
	if r.origins[n.origin] == nil {
		r.origins[n.origin] = n
	}
}

func (r *replay) touch(n *node, e *event) {
	if e.repairs {
		n.foreign = false
	} else if n.left != nil && n.left.by != e.by && editedBetween(n.left, e) {
		n.foreign = n.foreign || r.shared[inodeIn(e.State)] < n.left.Time
	}
	if n.first == 0 {
		n.first = e.Time
	}
	n.by, n.last, n.left = e.by, e.Time, nil
	inPlace := e.Op == pack.Modify || e.Op == pack.Chmod
	if inPlace && e.Links > 1 && !e.IsDir() {
		r.shared[inodeIn(e.State)] = e.Time
	}
	destroys := e.Op == pack.Modify || e.Op == pack.Remove || e.Op == pack.Replace
	if o := n.original; o != nil && destroys && !o.written && o.HasContent() {
		o.written, o.saved, o.Size, o.Mtime = true, e.content, e.Size, e.Mtime
	}
}

// editedBetween reports whether a command found other content than an earlier one had left.
func editedBetween(left, found *event) bool {
	if !edited(left.State, found.State) || isGitIndex(found.Path) {
		return false
	}
	// A change of nothing but the time is not recorded.
	return left.Kind() != found.Kind() || !sameVersion(found.Path, left.version(), found.version())
}

// edited reports whether the content differs, as far as two states can tell.
func edited(a, b pack.State) bool {
	return a.Kind() != b.Kind() || a.HasContent() && (a.Size != b.Size || a.Mtime != b.Mtime)
}

// visit calls each for every node that has a name at the end.
func (n *node) visit(p string, each func(string, *node)) {
	for name, child := range n.children {
		if child != nil {
			at := path.Join(p, name)
			each(at, child)
			child.visit(at, each)
		}
	}
}
