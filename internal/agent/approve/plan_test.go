//go:build unix

package approve

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

func TestExcludedCommandsAvoidWhatTheSandboxCanWrite(t *testing.T) {
	root := fspath.Real(t.TempDir())
	work := root + "/project"
	for _, program := range []string{"bin/tool", "project/bin/tool", "project/bin/mine"} {
		path := filepath.Join(root, program)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{"into": "project/bin", "project/out": "../bin", "bin/linked": "../project/bin/mine"} {
		if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
			t.Fatal(err)
		}
	}
	s := &sandbox.Project{}
	s.Dirs, s.Policy = project.Dirs{Home: root, Project: work}, &policy.Policy{
		Files:    policy.Files{AllowWrite: []policy.PathRule{{Base: work}}},
		Commands: policy.Commands{Excluded: []policy.Entry{{Value: "*"}}, Allow: []policy.Entry{{Value: "Bash"}}},
	}
	for _, tc := range []struct {
		path, script, dir string
		action            permission.Action
		pinned            string
	}{
		{"@/project/bin:bin::.:@/into:@/project/out:@/project/later:@/bin", "tool", "", permission.Allow, "@/bin"},
		{"@/project/bin", "cd", "", permission.Allow, "/dev/null"},
		{"@/project/bin:@/bin", "tool && mine", "", permission.Ask, "@/bin:@/project/bin"},
		{"@/bin", "linked", "", permission.Ask, "@/bin"},
		{"@/bin", "bin/tool", "", permission.Ask, "@/bin"},
		{"@/bin", "~/into/tool", "", permission.Ask, "@/bin"},
		{"@/bin", "~/bin/tool", work + "/bin", permission.Allow, "@/bin"},
		{"@/bin", "tool", root, permission.Ask, "@/bin"},
	} {
		p, err := Decide(s, Request{Script: tc.script, Dir: tc.dir, Env: []string{"PATH=" + strings.ReplaceAll(tc.path, "@", root)}})
		want := "export PATH=" + strings.ReplaceAll(tc.pinned, "@", root) + "; " + tc.script
		if err != nil || p.Action != tc.action || p.Script != want {
			t.Errorf("%+v: got %v, %q (%s), %v", tc, p.Action, p.Script, p.Reason, err)
		}
	}
}

func TestOwnScript(t *testing.T) {
	s := project.Dirs{Home: "/h", Project: "/p"}
	for args, want := range map[string]string{
		"allow write out ~/x /y write": "allow write /p/sub/out /h/x /y /p/sub/write",
		"allow host *.example.test":    "allow host '*.example.test'",
		"why ../a;b":                   "why '--env=TOKEN' '/p/sub/../a;b'",
		"why example.test":             "why '--env=TOKEN' example.test",
		"allow read /a\x7fb":           "allow read '/a\x7fb'",
		"log -n 5":                     "log -n 5",
	} {
		got := ownScript("/opt/dead bolt", strings.Fields(args), "/p/sub", s, settings.Flags{PassEnv: []string{"TOKEN"}})
		if want = "(cd /p && exec '/opt/dead bolt' " + want + ")"; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
