//go:build linux

package linux

import (
	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// fakeownerMagic is the type of the file system through which Docker Desktop
// shows the host's folders. Landlock refuses its files whatever the rules say.
const fakeownerMagic = 0x6a656a63

// whyNoLandlock names a writable folder that Landlock would make unusable, or
// returns "". The type of the disk decides, and not a trial on one of its files,
// whose outcome a command could arrange.
func whyNoLandlock(f policy.Files, statfs func(string, *unix.Statfs_t) error) string {
	for _, root := range f.Roots() {
		var fs unix.Statfs_t
		if statfs(root, &fs) == nil && fs.Type == fakeownerMagic {
			return report.Escape(root) + " is a bind mount of Docker Desktop, where Landlock does not work; a named volume has no such limit"
		}
	}
	return ""
}
