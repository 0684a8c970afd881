//go:build unix

package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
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
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	r.onClose(func() { lock.Close() })
	_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) // where this fails, so does a sweep's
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
		dir, err := os.Open(filepath.Join(parent, entry.Name()))
		if err != nil {
			continue
		}
		if info, err := dir.Stat(); err == nil && time.Since(info.ModTime()) > time.Minute &&
			syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			os.RemoveAll(dir.Name())
		}
		dir.Close()
	}
}
