package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/inspect"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy/mask"
)

// keyring holds what inspection needs to be the same for all the commands of one
// sandbox. It is safe for concurrent use.
type keyring struct {
	standIns mask.Memory

	mu     sync.Mutex
	own    *inspect.Authority
	folder string
	held   lease.Lease
}

func (k *keyring) authority() (_ *inspect.Authority, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.own == nil {
		k.own, err = inspect.NewAuthority()
	}
	return k.own, err
}

const trustPrefix = "trust-"

// newTrustFolder makes a folder for one command's trusted certificates. They all lie
// in one beside the projects' temp folders, where no command can write.
func (k *keyring) newTrustFolder(s project.Dirs) (_ string, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.folder == "" {
		parent := filepath.Dir(s.Temp)
		sweepTrustFolders(parent)
		if k.folder, err = os.MkdirTemp(parent, trustPrefix); err != nil {
			return "", err
		}
		k.held, _ = lease.Take(k.folder, os.O_RDONLY, lease.TryShared) // where this fails, so does a sweep's
	}
	return os.MkdirTemp(k.folder, "")
}

// trustFolders returns the folder that holds them, if there is one yet.
func (k *keyring) trustFolders() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.folder
}

func (k *keyring) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.folder != "" {
		os.RemoveAll(k.folder)
		k.held.Release()
		k.folder, k.held = "", lease.Lease{}
	}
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
