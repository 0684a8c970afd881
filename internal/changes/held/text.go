//go:build linux || darwin

package held

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Summary is what a command's output ends with.
type Summary struct {
	Changes []Waiting // those of the command that wait
	Notices []string
}

// Waiting is a change with its path as the user knows it.
type Waiting struct {
	*Change
	Name string
}

// Name spells a path from the project, if it lies in it.
func (s *Store) Name(path string) string { return strings.TrimPrefix(path, s.dirs.Project+"/") }

// Action says in a few words what a change does.
func (c *Change) Action() string {
	switch {
	case c.Kind == KindSetting && len(c.data) == 0:
		return "unset " + c.Key
	case c.Kind == KindSetting:
		return "set " + c.Key
	case c.Kind == KindRemoval:
		return "removed"
	case c.Base == (*File)(nil).digest():
		return "new"
	}
	return "changed"
}

func isLFSHook(c *Change) bool {
	return strings.HasSuffix(c.Path, "/pre-push") && bytes.Contains(c.data, []byte("git lfs pre-push"))
}

// hindersGit reports whether git may fail for as long as the change waits. No mark in
// the index hides a file's mode from it.
func (c *Change) hindersGit() bool { return c.Conflict || c.Retyped && c.Staged != "" }

// Warning says what goes wrong while a change waits, if anything does.
func (c *Change) Warning() string {
	switch {
	case c.TooLarge:
		return "too large to keep"
	case c.Conflict:
		return "it has a merge conflict, and git cannot add it until it is accepted"
	case c.hindersGit():
		return "its mode has changed, and git cannot replace it again until it is accepted"
	case c.Loosens:
		return "it takes away rules that restrict commands"
	case isLFSHook(c):
		return "until it is accepted, a push does not send Git LFS objects"
	}
	return ""
}

// Counted says how many changes wait.
func Counted(n int) string {
	if n == 1 {
		return "1 change to a protected file waits"
	}
	return fmt.Sprintf("%d changes to protected files wait", n)
}

// Text renders the summary for a person or a model. It may be empty.
func (s Summary) Text() string {
	const most = 12
	var b strings.Builder
	for _, line := range s.Notices {
		b.WriteString("deadbolt: " + report.Escape(line) + "\n")
	}
	if len(s.Changes) == 0 {
		return b.String()
	}
	b.WriteString("deadbolt: " + Counted(len(s.Changes)) + " for the user's review; until then, commands see the old content:\n")
	for i, c := range s.Changes {
		warning := c.Warning()
		if i >= most && warning == "" {
			continue
		}
		b.WriteString("    " + report.Escape(c.Name+" ("+strings.TrimSuffix(c.Action()+"; "+warning, "; ")+")") + "\n")
	}
	if len(s.Changes) > most {
		b.WriteString("    and others\n")
	}
	return b.String() + report.HeldRemedy
}

// Denial is the change as reports and the log have it: the write has not taken effect.
func (c *Change) Denial() report.Denial {
	rule := "a protected name (" + c.What + ")"
	if c.Kind == KindSetting {
		rule = "git config " + c.Key + " is not known to be harmless"
	}
	return report.Denial{
		Kind: report.KindWrite, Cause: report.CauseHeld, Target: c.Path, Rule: rule + ", so the change is held",
		Source: "built-in", Remedy: report.Advise("deadbolt review"),
	}
}
