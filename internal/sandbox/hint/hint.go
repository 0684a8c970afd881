// Package hint finds the remedy that makes a job work. An engine sees one call
// at a time, and knows nothing of reads and variables; this package has the
// whole command. It only ever explains, so it is free to guess.
package hint

import (
	"os"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/builtin"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/registry"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Command is one command as its author wrote it. It does no work until there is
// a denial or a failure, and is safe for concurrent use.
type Command struct {
	Dirs project.Dirs
	Args []string // or one shell text
	Dir  string
	Env  []string // before credentials were taken out

	Policy *policy.Policy // under which it runs

	// Mounts reports whether the engine could give the command a /tmp of its own.
	Mounts func() bool

	parsed sync.Once
	named  []string // the paths that the command line may mean, without links
}

// Refine returns d with a remedy for the job, where it has one for a single call.
// It returns the zero Denial for a call that the program only tried.
func (c *Command) Refine(d report.Denial) report.Denial {
	switch {
	case c.concernsGnuPG(d):
		return c.refineGnuPG(d)
	case d.Remedy.Grant == report.GrantHost && d.Kind == report.KindConnect:
		// A registry is often several hosts, which would be denied one by one.
		if t, err := policy.ParseTarget(d.Target); err == nil {
			if name := registry.Serving(t, c.Dirs); name != "" {
				d.Remedy = report.Allow(report.GrantHost, name)
			}
		}
	case d.Kind == report.KindWrite && d.Cause == report.CauseOutside:
		return c.refineWrite(d)
	case d.Kind == report.KindWrite && d.Cause == report.CauseCredential && strings.Contains(d.Rule, builtin.BrowserProfiles):
		return c.refineProfile(d)
	}
	return d
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
