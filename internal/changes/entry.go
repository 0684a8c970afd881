package changes

import (
	"fmt"
	"time"
)

// Method says how a command's changes were found.
type Method string

// The methods.
const (
	ByGuard    Method = "guard"
	BySnapshot Method = "snapshot"
	ByTool     Method = "tool" // the command is a call of an agent's own edit tool
	ByUndo     Method = "undo" // the command is an undo
)

// maxSnapshot bounds the names that are compared before and after each command.
const maxSnapshot = 100_000

// SnapshotLimits says what is weaker with BySnapshot.
func SnapshotLimits() []string {
	return []string{
		"whatever changes while a command runs counts as its own, your edits too",
		"what a background process changes after its command has returned is missed",
		fmt.Sprintf("each command walks the writable folders twice, up to %d names", maxSnapshot),
	}
}

// Entry is one command in the history.
type Entry struct {
	Version int       `json:"version"`
	Number  int       `json:"number"`
	Time    time.Time `json:"time"`
	Command string    `json:"command"`
	Agent   string    `json:"agent,omitempty"`
	Method  Method    `json:"method"`

	// Status is the exit status, or 128 and a signal. It is nil while the command
	// runs, and if its supervisor was killed.
	Status  *int `json:"status"`
	Running bool `json:"running,omitempty"` // it, or a process that it left behind
	Denials int  `json:"denials"`

	// Incomplete says that some of what the command destroyed was not saved, or is no longer.
	Incomplete bool  `json:"incomplete,omitempty"`
	Undoes     []int `json:"undoes,omitempty"`

	Counts
}

// Counts is a command's net effect.
type Counts struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Removed int `json:"removed"`
	Folders int `json:"folders"` // added, removed, or with another mode
}

// Usage is the size of one project's history.
type Usage struct {
	ID      string `json:"-"`
	Project string `json:"-"`
	Path    string `json:"path"`
	Bytes   int64  `json:"bytes"`
}

// Selection says which changes are meant. Without a number, they are those of the
// last command that changed anything.
type Selection struct {
	Number int
	Since  bool     // and all later commands
	Paths  []string // absolute; only these and what is in them
}
