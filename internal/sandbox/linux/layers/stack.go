//go:build linux

// Package layers keeps what a project's commands have changed in the tools' folders.
//
// Two overlays must not write one upper folder, and a project can have several
// sandboxes. So the store has numbered slots. A sandbox writes the newest one if that
// is free, and otherwise a new one, and sees the others below it. Neighbours that
// nobody uses are merged.
//
//	1/          the version of this format
//	  N/        leased by each sandbox that sees the slot
//	    files/  the changes, under their absolute paths, as overlayfs writes them
//	    work/   leased by the sandbox that writes it
package layers

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/scratch"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

const (
	// Sandboxes that overlap without end leave no time to merge. Past this many
	// slots an older one is written again, although the newer should win.
	manySlots = 16

	mostLowers = 100 // the options of a mount have to fit in a page
)

// Stack is the slots of one sandbox.
type Stack struct {
	// Overlays is the plan's, with their folders filled in.
	Overlays []plan.Overlay

	store  string
	layers []string
	slots  []slot // its own first, and then from new to old
	leases []lease.Lease

	clearing sync.WaitGroup
}

// slot is the path of one.
type slot string

func (s slot) files() string { return string(s) + "/files" }
func (s slot) work() string  { return string(s) + "/work" }

// changed reports whether the slot has anything below base.
func (s slot) changed(base string) bool {
	dir, err := openFolder(s.files() + base)
	if err != nil {
		return false
	}
	defer dir.close()
	return len(dir.names(1)) > 0
}

// Take leases the slots in dir that a sandbox with this tree needs, until Release.
func Take(dir string, tree plan.Tree) (_ *Stack, err error) {
	s := &Stack{store: dir + "/1", Overlays: slices.Clone(tree.Overlays)}
	if err := os.MkdirAll(s.store, 0o700); err != nil {
		return nil, err
	}
	all, err := lease.Take(s.store, os.O_RDONLY, lease.Sole)
	if err != nil {
		return nil, err
	}
	defer all.Release()
	defer func() {
		if err != nil {
			s.Release()
		}
	}()
	others, err := compact(s.list())
	if err != nil {
		return nil, err
	}
	own, err := s.takeOwn(others)
	if err != nil {
		return nil, err
	}
	s.slots = []slot{own}
	for _, other := range slices.Backward(others) {
		if other != own && s.changedIn(other) && len(s.slots) <= mostLowers {
			s.slots = append(s.slots, other)
		}
	}
	for _, used := range s.slots {
		if err := s.lease(string(used), lease.TryShared); err != nil {
			return nil, err
		}
	}
	return s, s.prepare(tree)
}

func (s *Stack) lease(path string, mode lease.Mode) error {
	l, err := lease.Take(path, os.O_RDONLY, mode)
	if err == nil {
		s.leases = append(s.leases, l)
	}
	return err
}

// list returns the slots from old to new.
func (s *Stack) list() (slots []slot) {
	entries, _ := os.ReadDir(s.store) // making a slot then fails
	var numbers []int
	for _, e := range entries {
		if n, err := strconv.Atoi(e.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	for _, n := range numbers {
		slots = append(slots, s.slot(n))
	}
	return slots
}

func (s *Stack) slot(n int) slot { return slot(s.store + "/" + strconv.Itoa(n)) }

func (s *Stack) changedIn(other slot) bool {
	return slices.ContainsFunc(s.Overlays, func(o plan.Overlay) bool { return other.changed(o.Base) })
}

func (s *Stack) takeOwn(slots []slot) (slot, error) {
	candidates, next := slots, 0
	if len(slots) > 0 {
		last, _ := strconv.Atoi(filepath.Base(string(slots[len(slots)-1]))) // list has checked it
		if next = last + 1; len(slots) < manySlots {
			candidates = slots[len(slots)-1:]
		}
	}
	for _, own := range slices.Backward(slices.Concat([]slot{s.slot(next)}, candidates)) {
		if err := os.MkdirAll(own.work(), 0o700); err != nil {
			return "", err
		}
		if err := s.lease(own.work(), lease.TrySole); !errors.Is(err, lease.ErrHeld) {
			return own, err
		}
	}
	return "", lease.ErrHeld
}

// prepare makes the overlays' folders, and clears the way for the mounts in them.
func (s *Stack) prepare(tree plan.Tree) error {
	var ways way
	for _, m := range tree.Mounts {
		if m.Kind == plan.Layered {
			s.layers = append(s.layers, m.Path)
		}
		if slices.ContainsFunc(s.layers, func(layer string) bool { return policy.Within(m.Path, layer) }) {
			ways.add(m.Path, m.Type)
		}
	}
	for _, used := range s.slots {
		if err := ways.clearIn(used.files()); err != nil {
			return err
		}
	}
	s.DropOutdated()
	own := s.slots[0]
	for i := range s.Overlays {
		o := &s.Overlays[i]
		o.Upper, o.Work = own.files()+o.Base, own.work()+"/"+strconv.Itoa(i)
		if err := errors.Join(os.MkdirAll(o.Upper, 0o700), os.MkdirAll(o.Work, 0o700), s.clearWork(o.Work)); err != nil {
			return err
		}
		for _, other := range s.slots[1:] {
			if other.changed(o.Base) {
				o.Lowers = append(o.Lowers, other.files()+o.Base)
			}
		}
	}
	return nil
}

// clearWork takes away the work folder that a volatile mount has used, which the kernel
// would refuse. Freeing its blocks can wait for the disk, so that goes on meanwhile.
func (s *Stack) clearWork(dir string) error {
	used, aside := dir+"/work", dir+"/used"
	if unix.Rename(used, aside) != nil { // there is none, or a crash has left both
		if err := scratch.RemoveTree(used); err != nil {
			return err
		}
	}
	s.clearing.Go(func() { _ = scratch.RemoveTree(aside) }) // otherwise the next sandbox tries
	return nil
}

// Current reports whether the stack shows all that finished sandboxes have changed.
func (s *Stack) Current() bool {
	return len(s.slots) > mostLowers || !slices.ContainsFunc(s.list(), func(other slot) bool {
		return !slices.Contains(s.slots, other) && s.changedIn(other) && !lease.Held(other.work())
	})
}

// Release ends the leases, once the overlays have gone.
func (s *Stack) Release() {
	s.clearing.Wait()
	for _, o := range s.Overlays {
		for _, dir := range [...]string{"/work", "/work/incompat", "/work/incompat/volatile"} {
			if o.Work != "" {
				_ = os.Chmod(o.Work+dir, 0o700) // the kernel's mode would stop the user's rm -r
			}
		}
	}
	for _, l := range slices.Backward(s.leases) {
		l.Release()
	}
	s.leases = nil
}
