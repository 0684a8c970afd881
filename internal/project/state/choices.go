// Package state stores what deadbolt remembers about a project: the user's
// grants and choices, which project settings they trust, and the log. It all
// lives in the user's state folder, which no sandboxed command can reach.
package state

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// version is the format of the choices file and of each log line.
const version = 1

// maxChoicesSize keeps the file within what package settings reads.
const maxChoicesSize = 4 << 20

// Choices is what the user has decided for one project.
type Choices struct {
	Hosts   []string `json:"hosts,omitempty"`
	Write   []string `json:"write,omitempty"` // absolute paths without links, never patterns
	Read    []string `json:"read,omitempty"`
	Sockets []string `json:"sockets,omitempty"`

	Settings []Setting `json:"settings,omitempty"`

	Mode   string `json:"mode,omitempty"`                     // a policy.Mode's name
	Escape *bool  `json:"allowUnsandboxedCommands,omitempty"` // nil leaves it to the settings

	Trusted  []Grant `json:"trusted,omitempty"`
	Declined []Grant `json:"declined,omitempty"` // asked about and refused, so not asked again
}

// Setting turns on a key below "sandbox" or, with a value, adds to its list.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value,omitempty"`
}

// Grant identifies one thing that a project's settings ask for. It is a digest,
// because a rule about a command may hold a secret.
type Grant string

type stored struct {
	Version int    `json:"version"`
	Project string `json:"project"`
	Choices
}

func dir(s project.Dirs) string { return filepath.Join(s.State, "projects", s.ID()) }

// ChoicesFile returns the path of the project's own choices.
func ChoicesFile(s project.Dirs) string { return Own(s).File() }

// Read returns the project's own choices and the bytes that hold them; both are
// empty if nothing is stored.
func Read(s project.Dirs) (Choices, []byte, error) {
	own, err := Own(s).Read()
	return own.Choices, own.Text, err
}

// Update applies edit to the project's own choices.
func Update(s project.Dirs, edit func(*Choices) error) error { return Own(s).Update(edit) }

// AllowHost remembers a host rule for the project and the rest of its repository.
func AllowHost(s project.Dirs, host string) error {
	rule, err := policy.ParseHostRule(host)
	if err != nil {
		return err
	}
	return Repository(s).Update(func(c *Choices) error {
		if !slices.Contains(c.Hosts, rule.String()) {
			c.Hosts = append(c.Hosts, rule.String())
		}
		return nil
	})
}

// Trust makes grants the only ones of the project's settings that apply.
func Trust(s project.Dirs, grants []Grant) error {
	return Update(s, func(c *Choices) error {
		c.Trusted, c.Declined = grants, nil
		return nil
	})
}

// DistrustUsersOwn forgets which readings of the user's own settings were accepted.
// `deadbolt trust` stores those for every project.
func DistrustUsersOwn(s project.Dirs) error {
	if stored, err := Global(s).Read(); err != nil || stored.Choices.Trusted == nil {
		return err
	}
	return Global(s).Update(func(c *Choices) error {
		c.Trusted = nil
		return nil
	})
}

// Decline remembers that the user was asked about grants and said no.
func Decline(s project.Dirs, grants []Grant) error {
	return Update(s, func(c *Choices) error {
		c.Declined = grants
		return nil
	})
}

// explain adds the likeliest reason why the state folder is closed.
func explain(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return fmt.Errorf("%w\n  deadbolt's state is closed to sandboxed commands: if this is one, run it outside the sandbox", err)
	}
	return err
}
