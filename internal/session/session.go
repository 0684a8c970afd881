// Package session makes a project's sessions known to other processes, which can
// join, list and stop them.
//
// A session has one owner: a launcher, or for a named session a process that its
// first command leaves behind. The owner runs every command, and its callers only
// stand in for theirs.
package session

import (
	"fmt"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/greeting"
)

// The variables of the caller's environment.
const (
	NameVariable = greeting.NameVariable
	IdleVariable = "DEADBOLT_SESSION_IDLE"
)

// DefaultIdle is how long a named session lasts with no process in it.
const DefaultIdle = 15 * time.Minute

// PIDFileLimit is for wherever the user looks at a session's servers.
const PIDFileLimit = "A program outside cannot tell from a pid file that a server in a session is alive.\n" +
	"Stop the server before you start the same one outside."

// CheckName accepts a name that is short enough for a socket's path.
func CheckName(name string) error {
	if !greeting.IsName(name) {
		return fmt.Errorf("%s cannot name a session: use up to %d letters, digits and _, with . or - after the first", report.Shorten(report.Quote(name)), greeting.LongestName)
	}
	return nil
}

// Listing is a project's sessions.
type Listing struct {
	Version  int    `json:"version"`
	Project  string `json:"project"`
	Sessions []Info `json:"sessions"`
}

// Info describes a session. Owners of any version send it, so its fields only grow.
type Info struct {
	Name      string    `json:"name"`
	Agent     string    `json:"agent,omitempty"` // the launcher that owns it
	Owner     int       `json:"ownerPid"`        // on the host
	Started   time.Time `json:"started"`
	Processes []Process `json:"processes"`
	Error     string    `json:"error,omitempty"` // why the rest is not known
}

// Process is one process in a session. Its texts have no secrets.
type Process struct {
	PID         int    `json:"pid"` // as the session's commands see it
	CommandLine string `json:"commandLine"`
	Ports       []int  `json:"ports"`      // TCP ports on which it listens
	Published   bool   `json:"published"`  // the host can reach them
	StartedBy   string `json:"startedBy"`  // the text of a command
	Background  bool   `json:"background"` // that command has returned
}
