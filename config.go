package deadbolt

import (
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// Config adds to the managed, user and project settings files, with the rank of
// command-line flags. The zero value adds nothing.
type Config struct {
	// Project is the folder that the command may write. If it is empty,
	// Cmd.Dir is the project.
	Project string

	// Settings lists further settings files, or JSON objects. Later ones win.
	Settings []string

	// These hold paths or patterns. Relative ones start at the project.
	AllowWrite, DenyWrite []string
	AllowRead, DenyRead   []string

	// AllowHosts holds "host" or "*.host", each with an optional ":port".
	AllowHosts []string

	// PassEnv names variables that are passed although they look like credentials.
	PassEnv []string

	// Engine names the engine to use. If it is empty, the first that works is.
	Engine string

	// Memory, such as "2G", and Processes bound the command together with all that it
	// starts. One that exceeds either is killed.
	Memory    string
	Processes int
}

func (c *Cmd) options() sandbox.Options {
	project := c.Config.Project
	if project == "" {
		project = c.Dir
	}
	// A session keeps these, and the caller may use its slices again.
	return sandbox.Options{Project: project, Interactive: c.Interactive, Flags: settings.Flags{
		Settings:   slices.Clone(c.Config.Settings),
		AllowWrite: slices.Clone(c.Config.AllowWrite), DenyWrite: slices.Clone(c.Config.DenyWrite),
		AllowRead: slices.Clone(c.Config.AllowRead), DenyRead: slices.Clone(c.Config.DenyRead),
		AllowHosts: slices.Clone(c.Config.AllowHosts), PassEnv: slices.Clone(c.Config.PassEnv), Engine: c.Config.Engine,
		Memory: c.Config.Memory, Processes: c.Config.Processes, SandboxOnly: !c.gated,
	}}
}
