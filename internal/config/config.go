// Package config turns files and flags into the policy that a sandbox enforces.
// No other package adds a rule.
//
// Load reads the settings and adds the built-in rules. What is left depends on
// the engine, and Final adds that. Judge answers for a path by the same result.
package config

import (
	"os"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/builtin"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// Options says whose settings to load.
type Options struct {
	Project string   // the working directory if empty
	Env     []string // locates the home folder and deadbolt's own; this process's if nil
	Flags   settings.Flags
	Agent   Agent

	// Review, unless nil, may ask the user about the project's settings. It returns
	// them as they are afterwards.
	Review func(*settings.Result) (*settings.Result, error)

	// Earlier, unless nil, was loaded with these options, and stands in for each file
	// that cannot be read now. No command may start under the result.
	Earlier *settings.Result
}

// Config is a project with its rules. Nothing changes one.
type Config struct {
	Dirs     project.Dirs
	Settings *settings.Result

	// Policy has the built-in rules, and its links are resolved. It lacks only
	// what Final adds to the rules about paths.
	Policy *policy.Policy

	// Notices is what the user should hear about the settings, one line each.
	Notices []string

	searchBudget int // a test's own; see search.go
}

// Load reads the settings. Apart from o.Review, it changes nothing on the disk.
func Load(o Options) (*Config, error) {
	if o.Env == nil {
		o.Env = os.Environ()
	}
	s, err := project.Find(o.Project, o.Env)
	if err != nil {
		return nil, err
	}
	loaded, err := settings.Load(s, o.Flags)
	if err != nil && o.Earlier != nil {
		loaded, err = o.Earlier.Again()
	}
	if err == nil && o.Review != nil {
		loaded, err = o.Review(loaded)
	}
	if err != nil {
		return nil, err
	}
	c, err := New(s, loaded)
	if err == nil {
		addAgent(c.Policy, o.Agent)
	}
	return c, err
}

// New completes settings that have been loaded.
func New(s project.Dirs, loaded *settings.Result) (*Config, error) {
	p, notices, err := builtin.Apply(loaded.Policy, s)
	if err != nil {
		return nil, err
	}
	hideProxyPassword(p)
	hideMaskedFiles(p)
	return &Config{Dirs: s, Settings: loaded, Policy: p, Notices: slices.Concat(loaded.Notices, notices)}, nil
}
