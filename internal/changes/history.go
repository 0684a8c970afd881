//go:build linux || darwin

package changes

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// Nearest returns the project whose history a user in s.Project means: its own, or
// else that of the nearest folder above it that has one.
func Nearest(s project.Dirs) string {
	for at := s; at.Project != "/" && !policy.Within(s.Home, at.Project); at.Project = policy.Parent(at.Project) {
		if _, err := os.Stat(Dir(at)); err == nil {
			return at.Project
		}
	}
	return s.Project
}

// History returns the last entries, or all with a limit of zero, oldest first, and
// how many are damaged or in a newer format.
func (s *Store) History(limit int) (list []Entry, skipped int, err error) {
	history, skipped, err := s.entries()
	for i, e := range history {
		if limit > 0 && i < len(history)-limit {
			continue
		}
		if _, err := s.count(e, history); err != nil {
			e.Incomplete = true // diff and undo say why
		}
		list = append(list, e.Entry)
	}
	return list, skipped, err
}

func (s Selection) covers(path string) bool {
	return len(s.Paths) == 0 || slices.ContainsFunc(s.Paths, func(top string) bool { return policy.Within(path, top) })
}

// ErrNoChanges says that no command in the history has changed anything.
var ErrNoChanges = errors.New("no command in the history has changed anything")

// choose returns the selected entries.
func (s *Store) choose(history []*entry, which Selection) ([]*entry, error) {
	if which.Number == 0 {
		waiting := s.waiting(which)
		for _, e := range slices.Backward(history) {
			changed, err := s.changedAny(e, history, which)
			if err != nil {
				return nil, err
			} else if changed || e.cut || waiting[e.Number] != nil {
				return append(numbered(history, e.Continues), e), s.readableAfter(e.Number, history)
			}
		}
		return nil, s.noChanges(which)
	}
	i := slices.IndexFunc(history, func(e *entry) bool { return e.Number == which.Number })
	switch {
	case i < 0:
		return nil, fmt.Errorf("the history has no command %d; see deadbolt history", which.Number)
	case which.Since:
		return history[i:], s.readableAfter(which.Number, history)
	}
	// An undo that took several runs is one.
	return append(numbered(history, history[i].Continues), history[i]), nil
}

// readableAfter fails if a later command has changed something but is not in the
// history. To pass over it would be to take back other work than the user means.
func (s *Store) readableAfter(number int, history []*entry) error {
	closed, err := numbers(s.dir)
	for _, n := range closed {
		_, listed := slices.BinarySearchFunc(history, n, func(e *entry, n int) int { return e.Number - n })
		if n <= number || listed {
			continue
		}
		_, unread := s.read(n)
		damaged := errors.Is(unread, errUnreadable) || errors.Is(unread, errEmpty)
		if _, err := os.Stat(s.file(n, packSuffix)); err == nil && damaged {
			return fmt.Errorf("the record of command %d is damaged, or in a newer format; name another command from deadbolt history", n)
		}
	}
	return err
}

func (s *Store) noChanges(which Selection) error {
	switch {
	case s.policy.Undo.Off.Value:
		return fmt.Errorf("%w, and it is switched off in %s", ErrNoChanges, s.policy.Undo.Off.Source)
	case len(which.Paths) > 0:
		return fmt.Errorf("%w there", ErrNoChanges)
	}
	return ErrNoChanges
}

func (s *Store) changedAny(one *entry, history []*entry, which Selection) (bool, error) {
	counts, err := s.count(one, history)
	if err != nil || counts == (Counts{}) || len(which.Paths) == 0 {
		return counts != Counts{}, err
	}
	e, err := s.load(history, []*entry{one}, nil)
	if err != nil {
		return false, err
	}
	defer e.close()
	return slices.ContainsFunc(e.changes, func(c *change) bool { return !c.idle && which.covers(c.path) }), nil
}

func numbered(history []*entry, list []int) []*entry {
	return slices.DeleteFunc(slices.Clone(history), func(e *entry) bool { _, ok := slices.BinarySearch(list, e.Number); return !ok })
}

func numbersOf(entries []*entry) (list []int) {
	for _, e := range entries {
		list = append(list, e.Number)
	}
	return list
}
