package toolenv

import (
	"os"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func TestMacOSLibraryCaches(t *testing.T) {
	for version, devdir := range map[string]string{"10.9.0": "/node-gyp", "11.0.0": ""} {
		s := newDirs(t, map[string]string{"npm/package.json": `{"version":"` + version + `"}`, "npm/bin/cli.js": ""})
		must(t, os.Symlink(s.Home+"/npm/bin/cli.js", s.Project+"/npm"))
		s.Env = append(s.Env, "PATH="+s.Project)
		granted := s.Home + "/Library/Caches/deno"
		_, get := mustPrepare(t, s, &policy.Policy{Abilities: policy.Seatbelt(), Files: policy.Files{AllowWrite: []policy.PathRule{{Base: granted}}}})
		if devdir != "" {
			devdir = s.Cache + devdir
		}
		for name, want := range map[string]string{"npm_config_devdir": devdir, "GOLANGCI_LINT_CACHE": s.Cache + "/golangci-lint", "DENO_DIR": granted} {
			if get(name) != want {
				t.Errorf("with npm %s, %s is %q", version, name, get(name))
			}
		}
	}
}

func TestMacOSVerifiesWithoutTrustd(t *testing.T) {
	const installed, bundled = "python/lib/python3.12/site-packages/pip-25.0.dist-info/METADATA", "python/lib/python3.12/ensurepip/_bundled/"
	for _, c := range []struct {
		other        string
		trustd       bool
		pip, godebug string
	}{
		{bundled + "pip-24.2-py3-none-any.whl", false, "legacy-certs", "x509sslcertoverrideplatform=1,mine=1"},
		{bundled + "pip-24.0-py3-none-any.whl", false, "", "x509sslcertoverrideplatform=1,mine=1"},
		{"../project/.venv/lib/python3.9/site-packages/pip-21.2.4.dist-info/METADATA", false, "", "x509sslcertoverrideplatform=1,mine=1"},
		{"other", true, "", ""},
	} {
		s := newDirs(t, map[string]string{"python/bin/python3": "", installed: "", c.other: ""})
		s.Env = append(s.Env, "PATH="+s.Home+"/python/bin", "GODEBUG=mine=1")
		p := &policy.Policy{Abilities: policy.Seatbelt()}
		p.MacOS.Trustd.Value = c.trustd
		if _, get := mustPrepare(t, s, p); get("PIP_USE_DEPRECATED") != c.pip || get("GODEBUG") != c.godebug {
			t.Errorf("%+v: got %q and %q", c, get("PIP_USE_DEPRECATED"), get("GODEBUG"))
		}
	}
}
