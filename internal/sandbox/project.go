// Package sandbox joins the parts of a run: it loads a project's policy, and
// starts commands under it with their proxy and their report.
package sandbox

import (
	"fmt"
	"time"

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

// Project is a project with its policy. Any number of commands can run under
// one, and none changes it.
type Project struct {
	config.Config

	options config.Options // read the same settings again
	origin  string         // is the same for those that differ only by when they were read
	loaded  time.Time      // no later than the first read
}

// Load reads the settings. Unless the user answers a question, it changes
// nothing on the disk.
func Load(o Options) (*Project, error) { return memos{}.load(o.forConfig()) }

// Load is the function of that name, but quick while the settings and the disk stay as they were.
func (l *Lasting) Load(o Options) (*Project, error) { return l.memos.load(o.forConfig()) }

func (o Options) forConfig() config.Options {
	options := config.Options{Project: o.Project, Env: o.Env, Flags: o.Flags, Agent: o.Agent}
	if o.Interactive {
		options.Review = offerTrust
	}
	return options
}

func (m memos) load(options config.Options) (*Project, error) {
	loaded := time.Now()
	c, err := m.config(options)
	if err != nil {
		return nil, err
	}
	dirs := c.Dirs
	options.Project, options.Env, options.Review, options.Earlier = dirs.Project, dirs.Env, nil, nil
	flags := options.Flags
	flags.SandboxOnly, dirs.Env = false, nil
	return &Project{*c, options, fmt.Sprintf("%#v %#v %#v", flags, options.Agent, dirs), loaded}, nil
}

// Options returns what Load was given, with the project and environment that it found.
func (s *Project) Options() Options {
	return Options{Project: s.options.Project, Env: s.options.Env, Flags: s.options.Flags, Agent: s.options.Agent}
}

// New completes settings that have been loaded. Its commands cannot run in a Place.
func New(s project.Dirs, loaded *settings.Result) (*Project, error) {
	c, err := config.New(s, loaded)
	if err != nil {
		return nil, err
	}
	return &Project{Config: *c}, nil
}

// Describe says which engine would run the commands, by trying it. The error
// is an *engine.UnavailableError if this host has none.
func (s *Project) Describe() (engine.Info, error) { return describeEngine(s.Policy, s.Dirs) }
