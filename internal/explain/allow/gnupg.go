package allow

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/builtin"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const gnupgCost = "commands can now sign and decrypt with your keys through the agent, and export any that have no passphrase"

// gnupg returns what gpg needs to sign: the secret keys stay hidden, and the
// agent on the host uses them. A command cannot start the agent, so this does.
func (p Parser) gnupg() ([]Grant, error) {
	home := p.Dirs.Dir("GNUPGHOME", ".gnupg")
	if p.Settings != nil && p.tainted(home) {
		return nil, fmt.Errorf("%s is in a writable folder, where a command could choose the programs that the agent starts", report.Escape(home))
	}
	gpgconf := p.outsideProgram("gpgconf")
	if gpgconf == "" {
		return nil, errors.New("gpgconf is not installed outside the project")
	}
	run := func(program string, args ...string) (string, error) {
		cmd := exec.Command(program, append([]string{"--homedir", home}, args...)...) //nolint:noctx // it waits for nothing
		cmd.Dir, cmd.Env = "/", p.Dirs.Env
		out, err := cmd.Output()
		return strings.TrimSpace(string(out)), err
	}
	daemons := map[string]string{"agent-socket": "gpg-agent"}
	if exists(home + "/public-keys.d") { // GnuPG 2.4 keeps the keyring in a daemon
		daemons["keyboxd-socket"] = "keyboxd"
	}
	var grants []Grant
	for _, name := range builtin.GnuPGPublicFiles() {
		if path := filepath.Join(home, name); exists(path) {
			grants = append(grants, Grant{Kind: report.GrantRead, Target: path, bundle: string(report.GrantGnuPG)})
		}
	}
	if len(grants) == 0 {
		return nil, fmt.Errorf("there is no keyring in %s", report.Escape(home))
	}
	if gpg := p.outsideProgram("gpg"); gpg != "" && p.Settings != nil {
		// Before it verifies, gpg brings the trust database up to date, which a command cannot write.
		_, _ = run(gpg, "--batch", "--check-trustdb") // signing works without
	}
	for name, daemon := range daemons {
		socket, err := run(gpgconf, "--list-dirs", name)
		if err == nil && p.Settings != nil {
			_, err = run(gpgconf, "--launch", daemon)
		}
		if err != nil {
			return nil, fmt.Errorf("gpgconf could not start %s or name its socket: %w", daemon, err)
		}
		grants = append(grants, Grant{Kind: report.GrantSocket, Target: socket, bundle: string(report.GrantGnuPG)})
	}
	return grants, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// tainted reports whether a command could have written path.
func (p Parser) tainted(path string) bool {
	s := p.Dirs
	return slices.ContainsFunc(append(p.writable(), s.Project, s.Temp, s.Cache), func(dir string) bool {
		return !policy.Within(s.Home, dir) && (policy.Within(path, dir) || policy.Within(fspath.Real(path), dir))
	})
}

// outsideProgram finds a program in PATH that no command could have written.
func (p Parser) outsideProgram(name string) string {
	for _, dir := range filepath.SplitList(p.Dirs.Getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(path) && !p.tainted(path) {
			return path
		}
	}
	return ""
}
