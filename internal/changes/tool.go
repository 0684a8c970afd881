//go:build linux || darwin

package changes

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// maxEdit bounds the content that a ToolEdit keeps in memory.
const maxEdit = 16 << 20

// ToolEdit is a file as it was before an agent's own tool wrote it. It enters the history
// only once the tool has done so, since the user may refuse that, or never answer.
type ToolEdit struct {
	store *Store
	roots []string

	path    string
	missing []string // it and its folders, from the top down, as far as they were not there
	before  pack.State
	content []byte
	unsaved error
}

// PrepareToolEdit reads the file at an absolute path. It returns nil where a command's
// change would not be recorded either.
func PrepareToolEdit(d project.Dirs, p *policy.Policy, path string) *ToolEdit {
	e := &ToolEdit{store: Open(d, p), roots: writableRoots(p.Files), path: fspath.Real(path)}
	if p.Undo.Off.Value || rootOf(e.path, e.roots) == "" {
		return nil
	}
	t := &tree{roots: e.roots}
	defer t.close()
	var err error
	if e.before, err = t.stat(e.path); err != nil || e.before.Exists() && !e.before.IsFile() {
		return nil // the tool fails too
	}
	for at := e.path; rootOf(at, e.roots) != ""; at = policy.Parent(at) {
		if s, err := t.stat(at); err != nil || s.Exists() {
			break
		}
		e.missing = slices.Insert(e.missing, 0, at)
	}
	if e.before.Exists() {
		e.content, e.unsaved = e.read(t)
	}
	return e
}

func (e *ToolEdit) read(t *tree) ([]byte, error) {
	if e.before.Size > maxEdit {
		return nil, errors.New("it is too large")
	}
	file, err := t.read(e.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxEdit))
}

// Record adds the edit to the history, as the tool has left the file.
func (e *ToolEdit) Record(c Command) {
	r, err := e.store.begin(entry{Entry: Entry{Command: c.Text, Agent: c.Agent, Method: ByTool}, Roots: convert[[]byte](e.roots)}, c.Notice)
	if err != nil {
		c.Notice(pack.Unsaved("", err))
		return
	}
	defer r.Close()
	w, now := pack.NewWriter(r.journal), time.Now().UnixNano()
	var lost error
	for _, path := range e.missing {
		_, err = w.Append(&pack.Record{Op: pack.Create, Time: now, Path: path}, nil, false)
	}
	if record := (pack.Record{Op: pack.Modify, Time: now, State: e.before, Path: e.path}); e.unsaved != nil {
		record.Content = pack.Unreadable
		_, err = w.Append(&record, nil, false)
	} else if e.before.Exists() {
		lost, err = w.Append(&record, bytes.NewReader(e.content), false)
	}
	if why := cmp.Or(err, lost, e.unsaved); why != nil {
		c.Notice(pack.Unsaved(e.path, why))
	}
	r.Settle(engine.Exit{}, false)
}
