//go:build linux

package unixsock

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// ReadOnlyPath returns the path of a bind call that a read-only mount is about to
// refuse, or "". It only serves to explain: the kernel decides.
func ReadOnlyPath(c *notify.Call) string {
	to, err := readAddress(c, c.Args[1], c.Int(2))
	path, _ := to.name()
	if err != nil || !filepath.IsAbs(path) || !errors.Is(unix.Access(filepath.Dir(path), unix.W_OK), unix.EROFS) {
		return ""
	}
	return fspath.Real(path)
}
