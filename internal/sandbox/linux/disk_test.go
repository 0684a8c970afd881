//go:build linux

package linux

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func TestLandlockIsLeftOffOnlyForDockerDesktop(t *testing.T) {
	disks := map[string]unix.Statfs_t{"/work": {Type: fakeownerMagic}, "/mnt/c/p": {Type: unix.V9FS_MAGIC}, "/src": {Type: unix.EXT4_SUPER_MAGIC}}
	statfs := func(path string, fs *unix.Statfs_t) error {
		*fs = disks[path]
		return nil
	}
	files := policy.Files{AllowWrite: []policy.PathRule{{Base: "/src"}, {Base: "/mnt/c/p"}}}
	if why := whyNoLandlock(files, statfs); why != "" {
		t.Errorf("on ext4 and 9p: %s", why)
	}
	files.AllowWrite = append(files.AllowWrite, policy.PathRule{Base: "/work"})
	if why := whyNoLandlock(files, statfs); !strings.HasPrefix(why, "/work is a bind mount") {
		t.Errorf("on a bind mount: %q", why)
	}
}
