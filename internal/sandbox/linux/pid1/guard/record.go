//go:build linux

package guard

import (
	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
)

// recorderFor returns nil where changes to e are not recorded.
func (r *request) recorderFor(e entry) (*pack.Recorder, pack.Name) {
	if r.config.Recorder == nil {
		return nil, pack.Name{}
	}
	root, guarded := r.rules.root(e.path)
	name := pack.Name{Dir: e.dir, Base: e.name, Path: e.path, Root: root}
	if e.name == "" {
		// What has no entry is a folder, or a file that has lost its name.
		name.Base = "."
		state, _ := name.Stat() // it then is no folder
		guarded = guarded && state.IsDir() && state.Links > 0
	}
	if !guarded {
		return nil, name
	}
	return r.config.Recorder(r.call.TID), name
}

// record makes a change to e through op, a method of the caller's recorder.
func (r *request) record(op func(*pack.Recorder, pack.Name, func() error) error, e entry, change func() error) error {
	recorder, name := r.recorderFor(e)
	return op(recorder, name, change)
}

// save records e's content ahead of a change that will not be recorded.
func (r *request) save(e entry) {
	if kind, _ := e.kind(); kind != 0 && kind != unix.S_IFDIR {
		_ = r.record((*pack.Recorder).Write, e, func() error { return nil })
	}
}

func (r *request) recordRename(from, to entry, exchange bool, change func() error) error {
	recorder, fromName := r.recorderFor(from)
	isFolder := func(e entry) bool { kind, _ := e.kind(); return kind == unix.S_IFDIR }
	// A call that has found its path must be recorded before that path changes. Only
	// while the recorder holds both names can no other call make a folder there. And
	// none may take the moved folder for the one that it has just met at that path.
	unlessShared := func() error {
		if r.alone {
			return change()
		}
		if swapsFolder := exchange && isFolder(to); swapsFolder || isFolder(from) {
			return errAlone
		}
		return change()
	}
	_, toName := r.recorderFor(to)
	if exchange {
		return recorder.Exchange(fromName, toName, unlessShared)
	}
	return recorder.Move(fromName, toName, unlessShared)
}
