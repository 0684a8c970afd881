package profile

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/builtin"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

var update = flag.Bool("update", false, "rewrite the golden profiles")

const (
	home    = "/Users/u"
	project = home + "/app"
	temp    = "/private/var/folders/aa/bb/T/deadbolt-501/id"
)

var on = policy.Setting[bool]{Value: true}

func typical() *policy.Policy {
	return &policy.Policy{Files: policy.Files{
		AllowWrite: []policy.PathRule{{Base: temp, Role: policy.RolePrivate}, {Base: project, Role: policy.RoleProject}},
		AllowRead:  []policy.PathRule{{Base: home + "/.ssh", Glob: "*.pub", Role: policy.RoleCredential}},
		DenyRead: []policy.PathRule{
			{Base: home + "/.ssh", Role: policy.RoleCredential},
			{Base: policy.Parent(temp), Role: policy.RoleOwn, Final: true},
		},
		Protect: []policy.PathRule{
			{Base: project + "/.deadbolt", Role: policy.RoleOwn, Final: true},
			{Base: project + "/.claude", Role: policy.RoleName},
			{Base: project + "/.mcp.json", Role: policy.RoleName},
			{Base: project + "/.git/hooks", Role: policy.RoleGitHooks},
			{Base: project + "/.git/config", Role: policy.RoleGitConfig},
		},
		Unprotect: []policy.PathRule{{Base: project + "/.claude/worktrees"}},
	}}
}

func loosened() *policy.Policy {
	p := typical()
	p.Files.AllowWrite = append(p.Files.AllowWrite, policy.PathRule{Base: "/tmp/build"}, policy.PathRule{Base: `/System/Volumes/Data/Users/u/a "b" \c`})
	p.Files.DenyRead = append(p.Files.DenyRead, policy.PathRule{Base: project, Glob: "**/.env*"})
	p.Files.AllowRead = append(p.Files.AllowRead, policy.PathRule{Base: project + "/.envs/public"})
	p.Files.DenyWrite = []policy.PathRule{{Base: project + "/db", Glob: "*.{sql,d[0-9]}"}}
	p.Network = policy.Network{
		Allow:        []policy.HostRule{{Pattern: policy.Localhost, Port: 5432}, {Pattern: "example.com", Port: 443}},
		LocalBinding: on,
		UnixSockets:  []policy.PathRule{{Base: "/var/run/tool.sock"}, {Base: "@abstract"}},
	}
	p.Engine.Devices = []policy.Entry{{Value: "/dev/cu.usb*"}}
	p.MacOS = policy.MacOS{
		MachLookup:  []policy.Entry{{Value: "com.apple.FSEvents"}, {Value: "org.example.*"}},
		AppleEvents: on, Trustd: on, NewRepositories: on, SystemVIPC: on,
	}
	return p
}

func edited(edit func(*policy.Policy)) *policy.Policy {
	p := typical()
	edit(p)
	return p
}

// final is what package config would make of p, with a masked ~/.npmrc.
func final(p *policy.Policy, hasRepository bool) *policy.Policy {
	own := *p
	own.Abilities, own.Files = policy.Seatbelt(), p.Files.Clip()
	own.Files.DenyRead = append(own.Files.DenyRead, policy.PathRule{Base: home + "/.npmrc", Role: policy.RoleCredential, Final: true})
	builtin.ForMacOS(&own, "id", func(string) bool { return hasRepository })
	return Adapt(&own)
}

func compileFor(p *policy.Policy, hasRepository bool) (string, error) {
	return Compile(Input{
		Policy: final(p, hasRepository), Tag: "deadbolt.TAG", ProxyPort: 50000, Self: home + "/bin/deadbolt",
		Terminals: []string{"/dev/ttys003"}, Outputs: []string{home + "/out.log"},
	})
}

func mustCompile(t *testing.T, p *policy.Policy, hasRepository bool) string {
	t.Helper()
	text, err := compileFor(p, hasRepository)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestGolden(t *testing.T) {
	for name, p := range map[string]*policy.Policy{"typical": typical(), "loosened": loosened()} {
		path, got := "testdata/"+name+".sb", mustCompile(t, p, true)
		if strings.ContainsFunc(got, func(r rune) bool { return r > '~' }) {
			t.Errorf("%s is not in ASCII", path)
		}
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(path); err != nil || got != string(want) {
			t.Errorf("%s differs (%v); review the change with -update and git diff", path, err)
		}
	}
}

func socket(path string) target    { return target{"path": path, "vnode-type": "SOCKET"} }
func service(name string) target   { return target{"global-name": name} }
func remote(address string) target { return target{"remote": address} }

func TestPromises(t *testing.T) {
	const neither, ifLoosened, ifTypical, both = 0, 1, 2, 3
	for _, plainRegex := range []bool{false, true} {
		strict, loose := load(mustCompile(t, typical(), true), plainRegex), load(mustCompile(t, loosened(), true), plainRegex)
		for _, c := range []struct {
			op      string
			target  target
			allowed int
		}{
			{"file-write-create", file(project + "/main.go"), both},
			{"file-write-create", file(temp + "/x"), both},
			{"file-write-create", folder("/private/var/folders/aa/bb/T/deadbolt.id/tmp.X"), both},
			{"file-write-create", folder("/private/var/folders/aa/bb/T/tmp.X"), neither},
			{"file-write-data", file(home + "/.zshrc"), neither},
			{"file-write-create", file("/private/tmp/build/x"), ifLoosened},
			{"file-write-create", target{"path": "/private/tmp/build", "vnode-type": "SYMLINK"}, neither},
			{"file-write-create", file(home + `/a "b" \c/x`), ifLoosened},
			{"file-write-unlink", folder(project), neither},
			{"file-write-data", file(project + "/db/A.SQL"), ifTypical},

			{"file-read-data", file("/private/etc/hosts"), both},
			{"file-read-data", file(home + "/.ssh/id_ed25519.pub"), both},
			{"file-read-data", file(home + "/.SSH/id_ed25519"), neither},
			{"file-read-data", folder(home + "/.ssh"), neither},
			{"file-read-metadata", folder(home + "/.ssh"), both},
			{"file-read-data", file(home + "/.npmrc"), neither},
			{"file-read-data", file(policy.Parent(temp) + "/other/x"), neither},
			{"file-read-data", file(project + "/a/b/.ENV.local"), ifTypical},
			{"file-read-data", file(project + "/.envs/public/x"), both},
			{"file-read-data", file(project + "/.envs/public/.env"), ifTypical},
			{"file-clone", file(project + "/main.go"), both},
			{"file-clone", folder(temp + "/package"), both},
			{"file-clone", folder(home), neither},
			{"file-clone", file(home + "/.ssh/id_ed25519"), neither},

			{"file-write-create", file(project + "/.MCP.json"), neither},
			{"file-write-create", file(project + "/.mcp.j\u017fon"), neither},
			{"file-write-create", file(project + "/.git/con\ufb01g"), neither},
			{"file-write-create", folder(project + "/.git/hoo\u212a\u017f"), neither},
			{"file-write-create", file(project + "/sub/.git/con\ufb01g"), ifLoosened},
			{"file-write-create", file(project + "/db/a.\u017fql"), ifTypical},
			{"file-write-create", file(project + "/db/é.json"), both},
			{"file-write-create", file(project + "/.git/refs/heads/grüße"), both},
			{"file-write-create", file(project + "/grüße.txt"), both},
			{"file-write-create", file(project + "/日本"), both},
			{"file-write-create", file(project + "/.claude/worktrees/w/x"), both},
			{"file-write-create", file(project + "/.git/index.lock"), both},
			{"file-write-create", file(project + "/.git/hooks/pre-commit"), neither},
			{"file-write-unlink", folder(project + "/.git"), neither},
			{"file-write-create", folder(project + "/sub/.Git"), ifLoosened},
			{"file-write-data", file(project + "/sub/.git/config"), ifLoosened},
			{"file-write-data", file(project + "/.git/modules/a/b/hooks/x"), ifLoosened},
			{"file-write-create", file(project + "/sub/.git/objects/x"), both},
			{"file-write-create", folder(temp + "/clone/.git"), both},

			{"file-write-data", file("/dev/null"), both},
			{"file-write-data", file(home + "/out.log"), both},
			{"file-write-unlink", file(home + "/out.log"), neither},
			{"file-read-data", file("/dev/ttys003"), both},
			{"file-read-data", file("/dev/ttys004"), neither},
			{"file-write-data", target{"path": "/dev/ttys004", "extension": "com.apple.sandbox.pty"}, both},
			{"file-ioctl", target{"path": "/dev/ttys003", "ioctl-command": "#x40087468"}, both},
			{"file-ioctl", target{"path": "/dev/ttys003", "ioctl-command": "#x80017472"}, neither},
			{"file-read-data", file("/dev/bpf0"), neither},
			{"file-write-data", file("/dev/cu.usbmodem1"), ifLoosened},
			{"system-fcntl", target{"fcntl-command": "80"}, neither},

			{"network-outbound", remote("tcp localhost 50000"), both},
			{"network-outbound", remote("tcp localhost 5432"), ifLoosened},
			{"network-outbound", remote("tcp 192.0.2.1 443"), neither},
			{"network-outbound", remote("tcp 192.0.2.1 50000"), neither},
			{"network-outbound", remote("udp 192.0.2.1 53"), neither},
			{"network-bind", target{"local": "tcp localhost 8080"}, ifLoosened},
			{"network-outbound", socket(temp + "/own.sock"), both},
			{"network-outbound", socket(project + "/host.sock"), neither},
			{"file-write-unlink", socket(project + "/host.sock"), neither},
			{"network-outbound", socket("/private/var/run/tool.sock"), ifLoosened},
			{"network-outbound", socket("/private/var/run/mDNSResponder"), neither},

			{"signal", target{"target": "same-sandbox"}, both},
			{"signal", target{"target": "others"}, neither},
			{"signal", target{"target": "others", "signal-number": "0"}, both},
			{"ipc-sysv-shm", nil, ifLoosened},
			{"process-info-pidinfo", target{"target": "others"}, neither},
			{"sysctl-read", target{"sysctl-name": "hw.ncpu"}, both},
			{"sysctl-read", target{"sysctl-name": "kern.procargs2"}, neither},
			{"lsopen", nil, ifLoosened},
			{"job-creation", nil, neither},
			{"mach-lookup", service("com.apple.SecurityServer"), neither},
			{"mach-lookup", service("com.apple.trustd.agent"), ifLoosened},
			{"mach-lookup", service("org.example.helper"), ifLoosened},
			{"mach-lookup", service("deadbolt.TAG.inside"), both},
			{"mach-lookup", service("deadbolt.TAG.outside"), neither},
		} {
			if got := strict.allows(c.op, c.target); got != (c.allowed&ifTypical != 0) {
				t.Errorf("by default, %s %v is allowed: %v", c.op, c.target, got)
			}
			if got := loose.allows(c.op, c.target); got != (c.allowed&ifLoosened != 0) {
				t.Errorf("loosened, %s %v is allowed: %v", c.op, c.target, got)
			}
		}
	}
}

func TestSettings(t *testing.T) {
	networkOnly := edited(func(p *policy.Policy) { p.MacOS.NetworkOnly = on })
	allSockets := edited(func(p *policy.Policy) { p.Network.AllUnixSockets = on })
	allServices := edited(func(p *policy.Policy) { p.MacOS.MachLookup = []policy.Entry{{Value: "*"}} })
	ports := edited(func(p *policy.Policy) {
		p.Network.Allow = []policy.HostRule{{Pattern: "127.0.0.1", Port: 1}, {Pattern: policy.Localhost, Port: 2}, {Pattern: "*", Port: 3}}
		inspected := policy.HostRule{Pattern: policy.Localhost, Port: 4}
		p.Network.Allow = append(p.Network.Allow, inspected)
		p.Inspect.Requests.Deny = []policy.RequestRule{{Place: policy.Place{Host: inspected}}}
		p.Network.Deny = []policy.HostRule{{Pattern: policy.Localhost, Port: 2}}
	})
	lifted := edited(func(p *policy.Policy) {
		p.Files.AllowWrite = append(p.Files.AllowWrite, policy.PathRule{Base: project + "/a/.git/config"}, policy.PathRule{Base: project + "/b/.git"})
	})
	hiddenRoot := edited(func(p *policy.Policy) { p.Files.DenyRead = []policy.PathRule{{Base: "/"}} })
	for i, c := range []struct {
		policy *policy.Policy
		op     string
		target target
		want   bool
	}{
		{loosened(), "file-write-create", folder(project + "/.git"), true},
		{loosened(), "file-write-create", file(project + "/.git/config"), true},
		{typical(), "file-write-create", folder(project + "/.git"), false},
		{lifted, "file-write-data", file(project + "/a/.git/config"), true},
		{lifted, "file-write-data", file(project + "/b/.git/config"), false},
		{networkOnly, "file-write-create", file(home + "/Downloads/x"), true},
		{networkOnly, "file-write-create", file(project + "/.deadbolt/settings.json"), false},
		{networkOnly, "file-write-data", file("/dev/disk0"), false},
		{networkOnly, "network-outbound", remote("tcp 192.0.2.1 443"), false},
		{allSockets, "network-outbound", socket("/private/var/run/docker.sock"), true},
		{allSockets, "network-outbound", socket("/private/var/run/mDNSResponder"), false},
		{allServices, "mach-lookup", service("com.apple.fonts"), true},
		{allServices, "mach-lookup", service("deadbolt.TAG.outside"), false},
		{ports, "network-outbound", remote("tcp localhost 1"), true},
		{ports, "network-outbound", remote("tcp localhost 2"), false},
		{ports, "network-outbound", remote("tcp localhost 3"), false},
		{ports, "network-outbound", remote("tcp localhost 4"), false},
		{hiddenRoot, "file-read-data", folder("/"), true},
		{hiddenRoot, "file-read-data", file(home + "/bin/deadbolt"), true},
		{hiddenRoot, "file-read-data", file(home + "/bin/other"), false},
	} {
		if got := load(mustCompile(t, c.policy, false), true).allows(c.op, c.target); got != c.want {
			t.Errorf("case %d: %s %v is allowed: %v", i, c.op, c.target, got)
		}
	}
}

// Patterns with "**" on both sides are approximated, but the usual shapes work.
func TestDeepGrantInsideDeepDenial(t *testing.T) {
	m := load(mustCompile(t, edited(func(p *policy.Policy) {
		p.Files.DenyRead = []policy.PathRule{{Base: project, Glob: "**/secrets"}, {Base: project, Glob: "**/café"}}
		p.Files.AllowRead = []policy.PathRule{{Base: project, Glob: "**/secrets/public"}}
	}), true), true)
	for path, want := range map[string]bool{
		"/a/secrets/key": false, "/a/secrets/public/x": true, "/a/secrets/public/secrets/key": false,
		"/CAFE\u0301/x": false, "/cafe/x": true,
	} {
		if got := m.allows("file-read-data", file(project+path)); got != want {
			t.Errorf("%s is readable: %v", path, got)
		}
	}
}

func TestLongAndManyRules(t *testing.T) {
	long := project + "/" + strings.Repeat(`"é`, 330)
	m := load(mustCompile(t, edited(func(p *policy.Policy) {
		p.Files.DenyRead = []policy.PathRule{{Base: long}}
		for i := range 500 {
			p.Files.DenyRead = append(p.Files.DenyRead, policy.PathRule{Base: fmt.Sprint(project, "/", i)})
		}
	}), true), true)
	for path, want := range map[string]bool{long: false, long + "x": true, project + "/0": false, project + "/499": false, project + "/500": true} {
		if got := m.allows("file-read-data", file(path)); got != want {
			t.Errorf("%.40s is readable: %v", path, got)
		}
	}
}

func TestRefusesWhatItCannotExpress(t *testing.T) {
	for want, rule := range map[string]policy.PathRule{
		"control character":   {Base: "/a\n(allow default)"},
		"invalid UTF-8":       {Base: "/a\xff"},
		"outside ASCII":       {Base: "/", Glob: "[é]"},
		"runs backwards":      {Base: "/", Glob: "[z-a]"},
		"holds a slash":       {Base: "/", Glob: "[a/b]"},
		"syntax error":        {Base: "/", Glob: "{a"},
		"more than 1024":      {Base: "/", Glob: strings.Repeat("{a,b}", 11)},
		"(s.json:3): a class": {Base: "/", Glob: "[A-z]", Source: policy.Source{File: "s.json", Line: 3}},
	} {
		text, err := compileFor(edited(func(p *policy.Policy) { p.Files.DenyRead = []policy.PathRule{rule} }), true)
		if err == nil || text != "" || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", rule, err, want)
		}
	}
}

func TestEveryLetterThatFoldsToASCII(t *testing.T) {
	for name, imitation := range map[string]string{
		"a-ssh": "a-ßh", "class": "claẞ", "keys": "\u212aey\u017f", "stuff": "\ufb05u\ufb00", "list": "li\ufb06",
		"file": "\ufb01le", "flag": "\ufb02ag", "office": "o\ufb03ce", "offline": "o\ufb04ine", "é s": "é \u017f",
	} {
		p := edited(func(p *policy.Policy) { p.Files.DenyWrite = []policy.PathRule{{Base: project + "/" + name + "/x"}} })
		for _, plainRegex := range []bool{false, true} {
			m := load(mustCompile(t, p, true), plainRegex)
			if m.allows("file-write-create", folder(project+"/"+imitation)) || !m.allows("file-write-create", folder(project+"/sub/"+imitation)) {
				t.Errorf("wrong about %s for %s", imitation, name)
			}
		}
	}
}
