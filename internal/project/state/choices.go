// Package state stores what deadbolt remembers about a project: the user's
// grants and choices, which project settings they trust, and the log. It all
// lives in the user's state folder, which no sandboxed command can reach.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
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

	Mode   string `json:"mode,omitempty"`                     // a policy.Mode's name
	Escape *bool  `json:"allowUnsandboxedCommands,omitempty"` // nil leaves it to the settings

	Trusted  []Grant `json:"trusted,omitempty"`
	Declined []Grant `json:"declined,omitempty"` // asked about and refused, so not asked again
}

// Grant identifies one thing that a project's settings ask for. It is a digest,
// because a rule about a command may hold a secret.
type Grant string

type stored struct {
	Version int    `json:"version"`
	Project string `json:"project"`
	Choices
}

func dir(s project.Site) string { return filepath.Join(s.State, "projects", s.ID()) }

// ChoicesFile returns the path of the project's choices.
func ChoicesFile(s project.Site) string { return filepath.Join(dir(s), "choices.json") }

// Read returns the project's choices and the bytes that hold them; both are
// empty if nothing is stored.
func Read(s project.Site) (Choices, []byte, error) {
	file := ChoicesFile(s)
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return Choices{}, nil, nil
	}
	if err != nil {
		return Choices{}, nil, explain(err)
	}
	if err := outsideProject(s); err != nil {
		return Choices{}, nil, err
	}
	var content stored
	err = json.Unmarshal(data, &content)
	switch {
	case content.Version > version:
		err = fmt.Errorf("format version %d is newer than this deadbolt knows: upgrade deadbolt", content.Version)
	case err != nil:
		err = fmt.Errorf("damaged (%w): mend it, or delete it to forget this project's grants", err)
	case content.Version != version:
		err = errors.New("no format version: mend it, or delete it to forget this project's grants")
	case content.Project != report.Escape(s.Project):
		err = fmt.Errorf("belongs to another project, %s", report.Escape(content.Project))
	}
	if err != nil {
		return Choices{}, nil, fmt.Errorf("%s: %w", report.Escape(file), err)
	}
	return content.Choices, data, nil
}

// Update applies edit to the stored choices. Writers take turns and readers
// see the old file or the new. If edit fails, nothing changes.
func Update(s project.Site, edit func(*Choices) error) error {
	if err := outsideProject(s); err != nil {
		return err
	}
	unlock, err := lock(dir(s), "choices.lock")
	if err != nil {
		return explain(err)
	}
	defer unlock()
	choices, _, err := Read(s)
	if err != nil {
		return err
	}
	if err := edit(&choices); err != nil {
		return err
	}
	data, err := Encode(s, choices)
	if err != nil {
		return err
	}
	return explain(replace(ChoicesFile(s), data))
}

// Encode returns choices as they would be stored.
func Encode(s project.Site, choices Choices) ([]byte, error) {
	data, err := json.MarshalIndent(stored{version, report.Escape(s.Project), choices}, "", "  ")
	if len(data) >= maxChoicesSize {
		return nil, errors.New("too many grants to remember for one project")
	}
	return append(data, '\n'), err
}

// AllowHost remembers a host rule for the project.
func AllowHost(s project.Site, host string) error {
	rule, err := policy.ParseHostRule(host)
	if err != nil {
		return err
	}
	return Update(s, func(c *Choices) error {
		if !slices.Contains(c.Hosts, rule.String()) {
			c.Hosts = append(c.Hosts, rule.String())
		}
		return nil
	})
}

// Trust makes grants the only ones of the project's settings that apply.
func Trust(s project.Site, grants []Grant) error {
	return Update(s, func(c *Choices) error {
		c.Trusted, c.Declined = grants, nil
		return nil
	})
}

// Decline remembers that the user was asked about grants and said no.
func Decline(s project.Site, grants []Grant) error {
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
