package hint

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// newCommand makes a home with a project in it. A name that ends in / is a folder.
func newCommand(t *testing.T, line string, files map[string]string) *Command {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		dir, file := filepath.Split(home + "/" + name)
		if err = os.MkdirAll(dir, 0o755); err == nil && file != "" {
			err = os.WriteFile(dir+file, []byte(text), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	dirs := project.Dirs{Home: home, Project: home + "/code/app"}
	return &Command{Dirs: dirs, Policy: new(policy.Policy), Dir: dirs.Project, Args: []string{line}, Env: []string{"JWT_SECRET=dummy"}, Mounts: func() bool { return true }}
}

func TestRemedyIsForTheJob(t *testing.T) {
	files := map[string]string{"code/app/": "", "code/lib/.git/HEAD": "", "code/lib/.git/objects/": "", ".local/bin/": "", "out/": ""}
	for _, c := range []struct{ line, target, want string }{
		{"tool", ".tool/cache/7/f", "deadbolt allow write ~/.tool"},
		{"tool", ".local/share/tool/db", "deadbolt allow write ~/.local/share/tool"},
		{"tool", ".local/bin/tool", "deadbolt allow write ~/.local/bin/tool"},
		{"touch ~/.tool/cache/f", ".tool/cache/f", "deadbolt allow write ~/.tool/cache/f"},
		{"./release", "code/lib/.git/index.lock", "deadbolt allow write ~/code/lib"},
		{"tool -o ~/out", "out/a/b", "deadbolt allow write ~/out"},
		{"tool", "out/tmp8x2k1q", "deadbolt allow write ~/out"},
		{"tool ~", "tmp8x2k1q", "run this outside the sandbox, since it needs all of ~"},
		{"pnpm install", "code/_tmp_12_" + strings.Repeat("a", 32), ""},
	} {
		command := newCommand(t, c.line, files)
		home := command.Dirs.Home
		d := command.Refine(report.ForPath(report.KindWrite, home+"/"+c.target, home, policy.Verdict{Cause: policy.CauseOutside}))
		if got := strings.ReplaceAll(d.Remedy.String(), home, "~"); got != c.want {
			t.Errorf("%s, writing %s: got %q, want %q", c.line, c.target, got, c.want)
		}
	}
}

func TestHidesStatus(t *testing.T) {
	for line, want := range map[string]bool{
		"make 2>&1 | tail -5": true, "make |& tee log": true, "make; echo $?": true,
		"make": false, "make || cat log": false, "yes | make": false, "set -o pipefail; make | tail": false,
	} {
		if got := newCommand(t, line, nil).hidesStatus(); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
}

func TestMakes(t *testing.T) {
	for line, want := range map[string]bool{
		"cp -r site ../out": true, "make && mv site ~/code/out 2>&1": true, "cargo new --lib ../out": true,
		"cp file ../out": false, "cp -r site site ../out": false, "cp -r site ../out/a": false, "touch ../out/a; cp -r site ../out": false,
		"cp -r ../out site": false, "cp out": false,
	} {
		c := newCommand(t, line, map[string]string{"code/app/site/": "", "code/app/file": ""})
		if got := c.Makes(c.Dirs.Home + "/code/out"); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
}

func TestExplainFollowsWhatRan(t *testing.T) {
	files := map[string]string{
		"code/app/package.json": `{"scripts": {"test": "sh check.sh"}}`, "code/app/check.sh": "sh check.sh; test -n $JWT_SECRET",
		"code/app/node_modules/a/index.js": "process.env.JWT_SECRET", "code/app/src/a.js": "MY_JWT_SECRET_2",
	}
	for line, want := range map[string]string{
		"npm test": "JWT_SECRET", "node src/a.js": "", "grep -r JWT_SECRET .": "", "ping -c1 host.test": "ping", "grep ping log": "",
	} {
		var targets []string
		for _, d := range newCommand(t, line, files).Explain(new(policy.Policy), true, func(string) bool { return false }) {
			targets = append(targets, d.Target)
		}
		if got := strings.Join(targets, " "); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func FuzzAnyLineIsExplained(f *testing.F) {
	for _, line := range []string{"", "'", "cp", "cp ../out", "sudo", "make ( [", "= $", "\xff|\x00", "npm", "${", "mv - > out", strings.Repeat("a=b ", 5000)} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		c := newCommand(t, line, map[string]string{"code/app/Makefile": "all:\n\tmake\n"})
		c.Makes(c.Dirs.Home + "/code/out")
		for _, d := range c.Explain(new(policy.Policy), true, func(string) bool { return false }) {
			if d.Cause == "" || strings.Count(d.Text(), "\n") > 2 {
				t.Errorf("got %+v", d)
			}
		}
	})
}
