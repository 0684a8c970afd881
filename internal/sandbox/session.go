// Package sandbox joins the parts of a run: it loads a project's policy, and
// starts commands under it with their proxy and their report.
package sandbox

import (
	"os"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/builtin"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Options says whose settings to load.
type Options struct {
	Project string   // the working directory if empty
	Env     []string // locates the home folder and deadbolt's own; this process's if nil
	Flags   settings.Flags

	// Interactive allows the question whether to trust the project's settings.
	Interactive bool
}

// Session is a project with its policy. Any number of commands can run under
// one, and none changes it.
type Session struct {
	Site     project.Site
	Settings *settings.Result

	// Policy is complete. Rules added before Start must have no links.
	Policy *policy.Policy

	// Notices is what the user should hear about the settings, one line each.
	Notices []string
}

// Load reads the settings. Unless the user answers a question, it changes
// nothing on the disk.
func Load(o Options) (*Session, error) {
	if o.Env == nil {
		o.Env = os.Environ()
	}
	s, err := project.Find(o.Project, o.Env)
	if err != nil {
		return nil, err
	}
	loaded, err := settings.Load(s, o.Flags)
	if err == nil && o.Interactive {
		loaded, err = offerTrust(loaded)
	}
	if err != nil {
		return nil, err
	}
	return New(s, loaded)
}

// New completes settings that have been loaded.
func New(s project.Site, loaded *settings.Result) (*Session, error) {
	complete, notices, err := builtin.Apply(loaded.Policy, s)
	if err != nil {
		return nil, err
	}
	return &Session{Site: s, Settings: loaded, Policy: complete, Notices: slices.Concat(loaded.Notices, notices)}, nil
}

// Describe says which engine would run the commands, by trying it. The error
// is an *engine.UnavailableError if this host has none.
func (s *Session) Describe() (engine.Info, error) { return describeEngine(s.Policy, s.Site) }
