// Package sandbox joins the parts of a run: it loads a project's policy, and
// starts commands under it with their proxy and their report.
package sandbox

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/config"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Options says whose settings to load.
type Options struct {
	Project string   // the working directory if empty
	Env     []string // locates the home folder and deadbolt's own; this process's if nil
	Flags   settings.Flags
	Agent   config.Agent

	// Interactive allows the question whether to trust the project's settings.
	Interactive bool
}

// Session is a project with its policy. Any number of commands can run under
// one, and none changes it.
type Session struct{ config.Config }

// Load reads the settings. Unless the user answers a question, it changes
// nothing on the disk.
func Load(o Options) (*Session, error) {
	options := config.Options{Project: o.Project, Env: o.Env, Flags: o.Flags, Agent: o.Agent}
	if o.Interactive {
		options.Review = offerTrust
	}
	return newSession(config.Load(options))
}

// New completes settings that have been loaded.
func New(s project.Site, loaded *settings.Result) (*Session, error) {
	return newSession(config.New(s, loaded))
}

func newSession(c *config.Config, err error) (*Session, error) {
	if err != nil {
		return nil, err
	}
	return &Session{*c}, nil
}

// Describe says which engine would run the commands, by trying it. The error
// is an *engine.UnavailableError if this host has none.
func (s *Session) Describe() (engine.Info, error) { return describeEngine(s.Policy, s.Site) }
