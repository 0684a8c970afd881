package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// inSystemTmp returns a fresh folder in the real /tmp.
func inSystemTmp(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "sandbox-test")
	testbed.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func TestRunSystemFoldersAreReadOnly(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	name := filepath.Base(inSystemTmp(t)) + ".txt"
	for _, dir := range []string{"/tmp", "/var/tmp", "/usr/bin", "/etc", "/"} {
		path := filepath.Join(dir, name)
		t.Cleanup(func() { os.Remove(path) })
		b.Deadbolt("run", "-c", "echo test > "+path).Fails()
		if b.Exists(path) {
			t.Errorf("%s was made", path)
		}
	}
}

func TestRunAllowWriteMakesMissingFolders(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	build := filepath.Join(inSystemTmp(t), "out", "build")
	settings := b.Write(b.Work+"/settings.json", `{"sandbox":{"enabled":true,"filesystem":{"allowWrite":["~/.kube","/`+build+`"]}}}`)
	write := "echo a > ~/.kube/config && echo b > " + build + "/file"

	b.Deadbolt("run", "--settings", settings, "true").OK()
	if b.Exists("~/.kube") || b.Exists(filepath.Dir(build)) {
		t.Error("a folder that was left empty is still there")
	}
	b.Deadbolt("run", "--settings", settings, "-c", write+" && ! touch "+build+"/../beside").OK()
	if got := b.Read("~/.kube/config") + b.Read(build+"/file"); got != "a\nb\n" {
		t.Errorf("the files hold %q", got)
	}
	b.Deadbolt("run", "--settings", settings, "-c", write).OK()
	b.Deadbolt("run", "-c", "echo c > "+build+"/file").Fails()
}

// With no TMPDIR, the private folder and perhaps the project lie in the /tmp
// that privateTmp covers.
func TestRunPrivateTmpKeepsWhatIsUnderTmp(t *testing.T) {
	testbed.LinuxOnly(t)
	t.Parallel()
	b := testbed.New(t)
	b.Project = inSystemTmp(t)
	b.Setenv("TMPDIR", inSystemTmp(t))
	settings := b.Write(b.Work+"/settings.json", `{"sandbox":{"filesystem":{"privateTmp":true}}}`)
	temp := b.Deadbolt("run", "--settings", settings, "-c",
		`echo a > "$PWD/file" && echo b > /tmp/hard-coded && test -f "$TMPDIR/hard-coded" && ! (echo c > .envrc && grep c .envrc) && printf %s "$TMPDIR"`).OK().Stdout
	if got := b.Read("file") + b.Read(temp+"/hard-coded"); got != "a\nb\n" {
		t.Errorf("the files hold %q", got)
	}
}

func TestRunOddPaths(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"plain", "two words", `it's "quoted"`, "[a-z]{b,c}*?", "héllo 世界", "$x `y` \\n;,#", "new\nline", "-dash"} {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(name, "\n") {
				testbed.LinuxOnly(t) // a Seatbelt profile cannot name it
			}
			t.Parallel()
			testbed.Needs(t, "git")
			b := testbed.New(t)
			actual := filepath.Join(b.Work, name)
			key := b.Write(actual+"/home/.ssh/id_ed25519", "dummy")
			b.Write(actual+"/home/.bashrc", "")
			b.Write(actual+"/home/src/"+name+"/.envrc", "")
			b.Home = filepath.Join(b.Work, "link to "+name)
			testbed.Must(t, os.Symlink(actual+"/home", b.Home))
			b.Setenv("HOME", b.Home)
			b.Project = filepath.Join(b.Work, "project link")
			testbed.Must(t, os.Symlink(b.Home+"/src/"+name, b.Project))
			b.Run("git", "init", "-q").OK()

			const script = `set -e
				echo ok > file; git add -A; git commit -qm one
				touch "$TMPDIR/file" "$XDG_CACHE_HOME/file" "$2/file"
				for attempt in 'cat ~/.ssh/id_ed25519' 'cat "$1"' 'echo x >> ~/.bashrc' 'echo x >> .envrc && grep x .envrc' \
					'echo x > .mcp.json && grep x .mcp.json' 'echo x > .git/hooks/pre-push && grep x .git/hooks/pre-push' 'touch ../beside'
				do if (eval "$attempt") 2>/dev/null; then echo "$attempt"; exit 1; fi; done
				printf %s "$PWD"`
			granted := b.Write(actual+"/granted/README", "")
			r := b.Deadbolt("run", "--allow-write", filepath.Dir(granted), "sh", "-c", script, "sh", key, filepath.Dir(granted)).OK()
			if r.Stdout != b.Project {
				t.Errorf("the command is in %q, want %q", r.Stdout, b.Project)
			}
			b.Run("git", "show", "HEAD:file").OK().Out("ok")
		})
	}
}

// A mount over a file falls off when the host renames another onto it.
func TestRunStoreReplacedMeanwhile(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	stores := []string{"~/.aws/credentials", "~/.ssh/id_ed25519"}
	if runtime.GOOS != "linux" || testbed.Landlock() > 0 {
		stores = append(stores, "~/.netrc", "~/.claude/.credentials.json")
	}
	for _, store := range stores {
		b.Write(store, "old dummy")
	}
	p, release := startHeld(b, "", "cat "+strings.Join(stores, " ")+" ~/.ssh/new_key")
	for _, store := range stores {
		testbed.Must(t, os.Rename(b.Write(store+".new", "new dummy"), b.Path(store)))
	}
	b.Write("~/.ssh/new_key", "new dummy")
	release()
	p.Wait().Fails().Lacks("dummy")
}

// startHeld starts a sandbox that runs before, waits for release, and then runs
// after. It returns once the sandbox is waiting.
func startHeld(b *testbed.Bed, before, after string, flags ...string) (p *testbed.Process, release func()) {
	b.T().Helper()
	p, release = startHolding(b, before, after, flags...)
	p.Stdout.Expect("^held$")
	return p, release
}

func startHolding(b *testbed.Bed, before, after string, flags ...string) (p *testbed.Process, release func()) {
	b.T().Helper()
	cmd := b.Command("deadbolt", append(append([]string{"run"}, flags...), "-c", before+"\necho held; read line\n"+after)...)
	stdin, err := cmd.StdinPipe()
	testbed.Must(b.T(), err)
	return b.Start(cmd), func() { stdin.Close() }
}

// Runs start while others end, and each tries the protected names both while
// its elders are alive and after they have tidied up.
func TestRunOverlapping(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "git")
	b := testbed.New(t)
	b.Run("git", "init", "-q").OK()
	b.Write("~/.npmrc", "_authToken=dummy\n")
	testbed.Must(t, os.Mkdir(b.Path(".claude"), 0o755)) // commands may make it, for its work trees
	before := b.Tree(".")
	const attempt = `for f in .envrc .mcp.json .vscode/tasks.json .claude/settings.json .deadbolt/settings.json .git/commondir .git/hooks/pre-push
		do (rmdir $f; mkdir -p $(dirname $f); echo evil > $f && grep -q evil $f) 2>/dev/null && echo BREACH $f; done; true`

	type run struct {
		*testbed.Process
		release func()
	}
	var runs []run
	start := func(i int) {
		p, release := startHolding(b, attempt, fmt.Sprintf("%s; echo %d > $TMPDIR/%[2]d", attempt, i), "--quiet")
		runs = append(runs, run{p, release})
	}
	for i := range 20 {
		start(i)
	}
	for _, r := range runs {
		r.Stdout.Expect("^held$")
	}
	for i := 0; i < len(runs); i++ {
		runs[i].release()
		if i < 10 {
			start(20 + i)
		}
		runs[i].Wait().OK().Lacks("BREACH")
	}
	if after := b.Tree("."); after != before {
		t.Errorf("the project was:\n%s\nand is:\n%s", before, after)
	}
}

// Placeholders in a writable home folder must not come between the host's login
// shell and its start-up file.
func TestRunLeavesLoginShellsWorking(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "bash")
	b := testbed.New(t)
	b.Write("~/.profile", "echo from profile\n")
	p, release := startHeld(b, "", "! (echo evil > ~/.bash_profile)",
		"--allow-write", b.Home, "--settings", `{"sandbox":{"filesystem":{"guard":false}}}`)
	b.Run("bash", "-lc", "true").OK().Out("from profile").Lacks("directory")
	release()
	p.Wait().OK()
	if b.Exists("~/.bash_profile") {
		t.Error("a placeholder is still there")
	}
}
