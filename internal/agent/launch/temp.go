package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Temp returns a folder under root, or else /tmp, for the agent alone. Commands can
// read it, but not write it even where the settings open /tmp. It is the same for each
// run, since a resumed conversation may refer to it.
func (l *Launch) Temp(root string) (string, error) {
	if !filepath.IsAbs(root) {
		root = "/tmp"
	}
	name := "deadbolt-" + l.Agent.Name
	if l.Confined() {
		name = "deadbolt-confined-" + l.Agent.Name // it could plant links for an unconfined one
	}
	dir := filepath.Join(fspath.Real(root), name+"-"+strconv.Itoa(os.Getuid()))
	l.Options.Agent.ReadOnly = append(l.Options.Agent.ReadOnly, dir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	var stat unix.Stat_t
	if err := unix.Lstat(dir, &stat); err != nil {
		return "", fmt.Errorf("%s: %w", dir, err)
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR || int(stat.Uid) != os.Getuid() || stat.Mode&0o077 != 0 {
		return "", fmt.Errorf("%s is not a private folder of yours: remove it, or set TMPDIR", report.Escape(dir))
	}
	return dir, nil
}

// Home returns the folder of the agent's configuration, which variable may have moved
// from its usual place in the home folder, and closes it to commands.
func (l *Launch) Home(variable, usual string) string {
	dir := l.Dirs.Dir(variable, usual)
	if dir != filepath.Join(l.Dirs.Home, usual) { // which is a protected name
		l.Options.Agent.ReadOnly = append(l.Options.Agent.ReadOnly, dir)
	}
	return dir
}
