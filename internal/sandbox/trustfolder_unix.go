//go:build unix

package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
)

const trustPrefix = "trust-"

// makeTrustFolder makes a folder beside the projects' temp folders, where no
// command can write. It is locked for as long as the run lasts.
func (r *Run) makeTrustFolder() (string, error) {
	parent := filepath.Dir(r.session.Site.Temp)
	sweepTrustFolders(parent)
	dir, err := os.MkdirTemp(parent, trustPrefix)
	if err != nil {
		return "", err
	}
	r.onClose(func() { os.RemoveAll(dir) })
	held, _ := lease.Take(dir, os.O_RDONLY, lease.TryShared) // where this fails, so does a sweep's
	r.onClose(held.Release)
	return dir, nil
}

// sweepTrustFolders removes what killed runs have left. A new folder is spared,
// since it may be about to be locked.
func sweepTrustFolders(parent string) {
	entries, _ := os.ReadDir(parent) // they hold no secret, so failing is harmless
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), trustPrefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Minute {
			dir := filepath.Join(parent, entry.Name())
			lease.Unheld(dir, func() { os.RemoveAll(dir) })
		}
	}
}
