//go:build linux || darwin

package changes

import (
	"slices"
	"time"
)

// Edit is a file as some commands found it and as they left it.
type Edit struct {
	Path          string
	Before, After []byte
	Unread        bool // one of the two is no longer to be had
}

// Edits returns the wanted files that commands have made or changed since a time, but
// for those in dependency, build and git folders. first is the first such command.
func (s *Store) Edits(since time.Time, wanted func(path string) bool) (first int, edits []Edit, err error) {
	history, _, err := s.entries()
	i := slices.IndexFunc(history, func(e *entry) bool { return time.Unix(0, e.end()).After(since) })
	if err != nil || i < 0 {
		return 0, nil, err
	}
	e, err := s.load(history, history[i:], nil)
	if err != nil {
		return 0, nil, err
	}
	defer e.close()
	e.settle()
	d := differ{effect: e}
	for _, c := range e.changes {
		remains := c.unsure || c.after.HasContent()
		if c.idle || !remains || !wanted(c.path) || folded(c.path, e.roots) != "" {
			continue
		}
		before, after, err := d.sides(c, c)
		edit := Edit{Path: c.path, Unread: err != nil}
		if before != nil {
			edit.Before = before.Data
		}
		if after != nil {
			edit.After = after.Data
		}
		edits = append(edits, edit)
	}
	return history[i].Number, edits, nil
}
