package launch

import (
	"slices"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxEdits bounds the calls whose end is awaited. An agent does not always say that
// one was given up.
const maxEdits = 16

// Edits puts what an agent's own tools write into the history, so that it can be
// undone like a command's changes. The zero value is ready to use.
type Edits struct {
	mu      sync.Mutex
	pending []pendingEdit
}

type pendingEdit struct {
	call    string
	edit    *changes.ToolEdit
	command changes.Command
}

// Before reads the file that a call of the tool with that name is about to write.
func (e *Edits) Before(l *Launch, call, name string, tool Tool, in Input, dir string) {
	files, _ := in.Strings(tool.Fields...) // Judge refuses such input
	if tool.Use != Writes || len(files) != 1 {
		return
	}
	s, err := l.Load()
	if err != nil {
		return // likewise
	}
	path := readings(s, files[0], dir)[0]
	edit := changes.PrepareToolEdit(s.Dirs, s.Policy, path)
	if edit == nil {
		return
	}
	text := name + " " + report.Quote(strings.TrimPrefix(path, s.Dirs.Project+"/"))
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.pending) == maxEdits {
		e.pending = slices.Delete(e.pending, 0, 1)
	}
	e.pending = append(e.pending, pendingEdit{call, edit, changes.Command{Text: text, Agent: l.Agent.Name}})
}

// Done records a call that has succeeded, and returns a line for the user if the old
// content could not be saved.
func (e *Edits) Done(call string) (notice string) {
	if p := e.take(call); p.edit != nil {
		p.command.Notice = func(line string) { notice = "deadbolt: " + report.Escape(line) }
		p.edit.Record(p.command)
	}
	return notice
}

// Withdraw forgets a call that has not been made.
func (e *Edits) Withdraw(call string) { e.take(call) }

func (e *Edits) take(call string) (p pendingEdit) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if i := slices.IndexFunc(e.pending, func(p pendingEdit) bool { return p.call == call }); i >= 0 {
		p = e.pending[i]
		e.pending = slices.Delete(e.pending, i, i+1)
	}
	return p
}
