//go:build linux || darwin

package changes

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/unified"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxDiffFile bounds the memory for one file.
const maxDiffFile = 32 << 20

// DiffOptions says how changes are shown.
type DiffOptions struct {
	Stat  bool // a line for each file
	Style unified.Style

	// Hidden reports whether commands may not read a path. Such a file is only named.
	Hidden func(path string) bool
}

// Diff writes the selected changes. What is no part of the patch is on lines that
// start with "#", which git skips.
func (s *Store) Diff(w io.Writer, which Selection, o DiffOptions) error {
	history, _, err := s.entries()
	if err != nil {
		return err
	}
	entries, err := s.choose(history, which)
	if err != nil {
		return err
	}
	e, err := s.load(history, entries, nil)
	if err != nil {
		return err
	}
	defer e.close()
	e.settle()
	d := differ{effect: e, DiffOptions: o, which: which, out: w}
	d.remark(title(entries))
	if slices.ContainsFunc(entries, func(e *entry) bool { return e.Incomplete }) {
		d.remark("not all changes were saved")
	}
	waiting := s.waiting(which)
	for _, one := range entries {
		for _, path := range slices.Compact(waiting[one.Number]) {
			d.remark("the change to " + report.Escape(e.show(path)) + " waits; to see it: deadbolt review")
		}
	}
	shown := d.fold()
	for _, c := range shown {
		if d.err == nil {
			d.file(c)
		}
	}
	if o.Stat && d.err == nil {
		_, d.err = fmt.Fprintf(w, " %s, %d lines added, %d removed\n", plural(d.files, "file"), d.added, d.removed)
	}
	return d.err
}

type differ struct {
	*effect
	DiffOptions
	which Selection
	out   io.Writer
	err   error

	shown                 map[*change]bool
	files, added, removed int
}

func (d *differ) remark(text string) {
	if d.err == nil {
		_, d.err = fmt.Fprintln(d.out, "#", report.Escape(text))
	}
}

// fold gives a line to each dependency, build or git folder, and to each writable
// folder outside the project, unless the user has named it. It returns the rest.
func (d *differ) fold() (shown []*change) {
	var folders []string
	counts := map[string]*Counts{}
	d.shown = map[*change]bool{}
	for _, c := range d.changes {
		if c.idle || !d.which.covers(c.path) {
			continue
		}
		dir := folded(c.path, d.roots)
		if dir == "" && !policy.Within(c.path, d.store.dirs.Project) {
			dir = rootOf(c.path, d.roots)
		}
		named := func(p string) bool { return policy.Within(p, dir) && policy.Within(c.path, p) }
		if dir == "" || slices.ContainsFunc(d.which.Paths, named) {
			shown, d.shown[c] = append(shown, c), true
			continue
		}
		if counts[dir] == nil {
			folders, counts[dir] = append(folders, dir), &Counts{}
		}
		counts[dir].add(c)
	}
	for _, dir := range folders {
		d.remark(d.show(dir) + ": " + counts[dir].String())
	}
	return shown
}

// isRename reports whether c's file can be shown as moved. Git's renames neither
// replace a file nor leave a new one behind.
func (d *differ) isRename(c *change) bool {
	return c != nil && c.to != nil && d.shown[c] && d.shown[c.to] && c.before.Kind() == c.to.after.Kind() &&
		!c.after.HasContent() && !c.unsure && !c.to.before.HasContent()
}

func (d *differ) file(c *change) {
	next := c
	switch {
	case d.isRename(c.from):
		return
	case d.isRename(c):
		next = c.to
	case !c.before.HasContent() && !c.after.HasContent() && !c.unsure:
		return // git has no way to show folders
	}
	name := d.show(c.path)
	if next != c {
		name += " => " + d.show(next.path)
	}
	// Content is hidden under each name that it has had.
	for _, other := range [...]*change{c, c.to, c.from, next.from} {
		if other != nil && d.Hidden(other.path) {
			d.remark(name + ": hidden from commands, so not shown")
			return
		}
	}
	before, after, err := d.sides(c, next)
	switch {
	case err != nil:
		d.files++
		d.remark(name + ": changed, but " + errorText(err))
	case d.Stat:
		d.stat(name, before, after)
	default:
		d.err = unified.Write(d.out, before, after, d.Style)
	}
}

func (d *differ) sides(c, next *change) (before, after *unified.File, err error) {
	if next.unsure {
		return nil, nil, errors.New("it is not known to what")
	}
	// The content of a file that has only moved, or has another mode, need not be read.
	unread := !c.before.written && c.before.HasContent() && (next != c || c.stayed) && !edited(c.before.State, next.after.State)
	side := func(p string, v fileVersion, open func() (io.ReadCloser, error)) (*unified.File, error) {
		if !v.HasContent() {
			return nil, nil
		}
		f := &unified.File{Path: strings.TrimPrefix(d.show(p), "/"), Mode: fs.FileMode(v.Mode & 0o777)}
		if !v.IsFile() {
			f.Mode = fs.ModeSymlink
		}
		if unread {
			return f, nil
		} else if v.Size > maxDiffFile {
			return nil, errors.New("it is too large to show")
		}
		source, err := open()
		if err != nil {
			return nil, err
		}
		defer source.Close()
		f.Data, err = io.ReadAll(io.LimitReader(source, maxDiffFile))
		return f, err
	}
	if before, err = side(c.path, c.before.fileVersion, func() (io.ReadCloser, error) { return d.openBefore(c) }); err != nil {
		return nil, nil, err
	}
	after, err = side(next.path, next.after, func() (io.ReadCloser, error) { return d.open(next.path, next.after) })
	return before, after, err
}

func (d *differ) stat(name string, before, after *unified.File) {
	var data [2][]byte
	for i, f := range [...]*unified.File{before, after} {
		if f != nil {
			data[i] = f.Data
		}
	}
	added, removed, binary := unified.Count(data[0], data[1])
	lines := fmt.Sprintf("+%d -%d", added, removed)
	if binary {
		lines = "binary"
	}
	if before == nil {
		name += " (new)"
	} else if after == nil {
		name += " (removed)"
	}
	d.files, d.added, d.removed = d.files+1, d.added+added, d.removed+removed
	_, d.err = fmt.Fprintf(d.out, " %-12s %s\n", lines, report.Escape(name))
}
