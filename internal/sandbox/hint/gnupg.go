package hint

import (
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/builtin"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

func (c *Command) gnupgHome() string { return fspath.Real(c.Dirs.Dir("GNUPGHOME", ".gnupg")) }

func (c *Command) concernsGnuPG(d report.Denial) bool {
	switch name := filepath.Base(d.Target); {
	case d.Kind == report.KindSocket:
		return isGnuPGSocket(d.Target)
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
	changesKeyring := func(word string) bool {
		return among(word, `--import --recv-keys --gen-key --generate-key --full-generate-key --quick-gen-key --quick-generate-key
			--edit-key --delete-keys --delete-secret-keys --sign-key`)
	}
	switch {
	case slices.ContainsFunc(Words(c.Args), changesKeyring):
		d.Remedy = report.Advise("run this outside the sandbox, since it changes the keyring")
	case d.Kind == report.KindWrite && c.readsKeyring() && c.reachesGnuPG():
		d.Remedy = report.Advise("gpg signs and verifies without this; to change the keyring, run it outside the sandbox")
	default:
		d.Remedy = report.Allow(report.GrantGnuPG)
	}
	return d
}

func (c *Command) readsKeyring() bool {
	rules, home := c.Policy.Matcher(), c.gnupgHome()
	return !slices.ContainsFunc(builtin.GnuPGPublicFiles(), func(name string) bool {
		path := filepath.Join(home, name)
		return exists(path) && !rules.Read(path).Allowed()
	})
}

// reachesGnuPG reports whether its daemons' sockets are granted, and all of them answer.
func (c *Command) reachesGnuPG() (reaches bool) {
	for _, rule := range c.Policy.Network.UnixSockets {
		if isGnuPGSocket(rule.Base) {
			conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: rule.Base})
			if reaches = err == nil; !reaches {
				break
			}
			conn.Close()
		}
	}
	return reaches
}

func isGnuPGSocket(path string) bool { return among(filepath.Base(path), "S.gpg-agent S.keyboxd") }
