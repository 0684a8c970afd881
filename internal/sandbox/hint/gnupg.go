package hint

import (
	"path/filepath"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func (c *Command) gnupgHome() string { return fspath.Real(c.Dirs.Dir("GNUPGHOME", ".gnupg")) }

func (c *Command) concernsGnuPG(d report.Denial) bool {
	switch name := filepath.Base(d.Target); {
	case d.Kind == report.KindSocket:
		return among(name, "S.gpg-agent S.keyboxd")
	case d.Kind != report.KindWrite || d.Cause == report.CauseRule:
		return false
	case strings.HasPrefix(name, ".#lk0x"), name == "trustdb.gpg": // GnuPG's lock files, wherever its sockets are
		return policy.Within(d.Target, c.gnupgHome()) || strings.Contains(d.Target, "/gnupg/")
	}
	return false
}

// refineGnuPG names the one step that serves signing and verifying. It also
// starts an agent that has stopped.
func (c *Command) refineGnuPG(d report.Denial) report.Denial {
	if d.Kind == report.KindWrite {
		d.Target = policy.Parent(d.Target)
	}
	d.Remedy = report.Allow(report.GrantGnuPG)
	for _, word := range Words(c.Args) {
		if among(word, `--import --recv-keys --gen-key --generate-key --full-generate-key --quick-gen-key --quick-generate-key
			--edit-key --delete-keys --delete-secret-keys --sign-key`) {
			d.Remedy = report.Advise("run this outside the sandbox, since it changes the keyring")
		}
	}
	return d
}
