//go:build darwin || linux

package macos

import (
	"slices"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

func TestLogLines(t *testing.T) {
	stream := `Filtering the log data using "processID == 0 AND composedMessage CONTAINS "T""
{"processID":0,"eventMessage":"Sandbox: touch(12) deny(1) file-write-create \/a b\/c) deny(1) x\nT"}
{"processID":0,"eventMessage":"3 duplicate reports for Sandbox: Code Helper (GPU)(7) deny(1) lsopen\nT"}
{"processID":99,"eventMessage":"Sandbox: touch(12) deny(1) file-write-create /forged\nT"}
{"eventMessage":"Sandbox: touch(12) deny(1) file-write-create /forged\nT"}
{"processID":0,"eventMessage":"Sandbox: touch(12) deny(1) file-write-create /T\nanother run"}
{"processID":0,"eventMessage":"Sandbox: touch(12) allow file-write-create /a\nT"}
{"processID":0,"eventMessage":"Sandbox: cat(13) deny(1) file-read-data /private/etc/hosts\nT.end"}
log: cut short`
	l := &logStream{tag: "T", ready: make(chan struct{}, 1), drained: make(chan struct{}, 1)}
	var got []violation
	why := l.read(strings.NewReader(stream), func(v violation) { got = append(got, v) })
	if want := []violation{{"file-write-create", "/a b/c) deny(1) x", 12}, {"lsopen", "", 7}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if why != "log: cut short" || len(l.ready) != 1 || len(l.drained) != 1 {
		t.Errorf("why: %q, ready: %d, drained: %d", why, len(l.ready), len(l.drained))
	}
}

func TestExplanations(t *testing.T) {
	p := &policy.Policy{Files: policy.Files{
		AllowWrite: []policy.PathRule{{Base: "/p", Role: policy.RoleProject}},
		DenyRead:   []policy.PathRule{{Base: "/h/.ssh", Role: policy.RoleCredential, Source: policy.Source{Key: "SSH keys"}}},
		DenyWrite:  []policy.PathRule{{Base: "/p/db/schema"}},
		Protect:    []policy.PathRule{{Base: "/p/.mcp.json", Role: policy.RoleName}},
	}}
	const always, onFailure, onTrace, never = "always", "on failure", "on trace", "never"
	for _, c := range []struct{ operation, target, when, want string }{
		{"file-write-create", "/h/a b", onFailure, "deadbolt allow write '/h/a b'"},
		{"file-write-data", "/p/.MCP.json", always, "a protected name"},
		{"file-write-create", "/p/sub/.git", always, "allowNewRepositories"},
		{"file-write-create", "/elsewhere/.git", onFailure, "outside the writable folders"},
		{"file-write-unlink", "/p/db", onFailure, "holds /p/db/schema"},
		{"file-write-data", "/dev/ttys001", onFailure, "not a listed device"},
		{"file-read-data", "/h/.ssh/id", onTrace, "a credential store (SSH keys)"},
		{"forbidden-link-priv<file-write*>", "/h/a /p/a", onFailure, "hard link"},
		{"network-outbound", "remote:*:5432", always, "deadbolt allow host localhost:5432"},
		{"network-outbound", "/private/var/run/docker.sock", onFailure, "deadbolt allow socket"},
		{"network-outbound", "/private/var/run/mDNSResponder", onFailure, "HTTPS_PROXY"},
		{"network-outbound", "/private/var/run/syslog", never, ""},
		{"network-bind", "local:*:3000", onFailure, "listening on *:3000"},
		{"process-exec*", "/bin/ps", onFailure, "setuid"},
		{"ipc-sysv-shm", "", onFailure, "allowSystemVIPC"},
		{"signal", "others [node(42)] signum:15", onFailure, "signal to process node(42): "},
		{"file-write-data", "/private/var/tmp", never, ""},
		{"file-write-create", "/usr/sh-thd-1", onFailure, "here-document"},
		{"lsopen", "", onFailure, "allowAppleEvents"},
		{"mach-lookup", "com.apple.trustd.agent", onFailure, "enableWeakerNetworkIsolation"},
		{"mach-lookup", "com.apple.diagnosticd", onTrace, "allowMachLookup"},
		{"sysctl-read", "kern.uuid", never, ""},
	} {
		for _, trace := range []bool{false, true} {
			d := newExplainer(p, engine.Spec{Dirs: project.Dirs{Home: "/h"}, Trace: trace}).explain(violation{operation: c.operation, target: c.target})
			if c.when == never || c.when == onTrace && !trace {
				if d.Kind != "" {
					t.Errorf("%s %s is reported: %s", c.operation, c.target, d.Text())
				}
			} else if !strings.Contains(d.Text(), c.want) || d.Minor == (c.when == always) {
				t.Errorf("%s %s: got %+v, want %q %s", c.operation, c.target, d, c.want, c.when)
			}
		}
	}
}
