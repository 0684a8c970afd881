package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// upgraded is a machine on which a release has stored its state. Its folder is
// /mnt for its commands, as it was for scripts/record-state.
type upgraded struct {
	*testbed.Bed
	root string
}

func unpackState(t *testing.T, file string) upgraded {
	u := upgraded{Bed: testbed.New(t)}
	u.root = filepath.Join(u.Work, "mnt")
	archive, err := txtar.ParseFile(file)
	testbed.Must(t, err)
	testbed.Must(t, os.MkdirAll(u.root+"/said", 0o755))
	for _, f := range archive.Files {
		var mode fs.FileMode
		var name string
		_, err := fmt.Sscanf(f.Name, "%o %s", &mode, &name)
		testbed.Must(t, err)
		if path := filepath.Join(u.root, name); strings.HasSuffix(name, "/") {
			testbed.Must(t, os.MkdirAll(path, mode))
		} else {
			testbed.Must(t, os.WriteFile(path, f.Data[:len(f.Data)-1], mode))
		}
	}
	u.Setenv("HOME", "/mnt/home")
	u.Setenv("TMPDIR", "/mnt/tmp")
	return u
}

func (u upgraded) arguments(project string, args ...string) []string {
	return append([]string{
		"--unshare-user", "--uid", "1000", "--gid", "1000", "--dev-bind", "/", "/", "--bind", u.root, "/mnt",
		"--chdir", "/mnt/home/" + project, "deadbolt",
	}, args...)
}

func (u upgraded) deadbolt(args ...string) testbed.Result {
	return u.Run("bwrap", u.arguments("app", args...)...)
}

func (u upgraded) read(name string) string { return u.Read(filepath.Join(u.root, name)) }

// listsRules checks that status has each rule as the release printed it.
func (u upgraded) listsRules(t *testing.T) {
	t.Helper()
	type rule struct {
		Key, Value, Scope, File, Status string
	}
	var now struct{ Rules []rule }
	testbed.Must(t, json.Unmarshal([]byte(u.deadbolt("status", "--json").OK().Stdout), &now))
	for line := range strings.Lines(u.read("said/rules.jsonl")) {
		var then rule
		testbed.Must(t, json.Unmarshal([]byte(line), &then))
		if !slices.Contains(now.Rules, then) {
			t.Errorf("status has lost %+v; it has %+v", then, now.Rules)
		}
	}
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "testnet", "bwrap")
	files, err := filepath.Glob("testdata/upgrade/*.state")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no recorded state: %v", err)
	}
	for _, file := range files {
		for name, check := range map[string]func(*testing.T, upgraded){
			"grants": upgradeKeepsGrants, "log": upgradeKeepsTheLog, "folders": upgradeKeepsPrivateFolders, "refusal": upgradeKeepsARefusal,
		} {
			t.Run(filepath.Base(file)+"/"+name, func(t *testing.T) {
				t.Parallel()
				check(t, unpackState(t, file))
			})
		}
	}
}

func upgradeKeepsGrants(t *testing.T, u upgraded) {
	u.listsRules(t)
	u.deadbolt("mode").OK().Out(`^Mode: +regular`).Out(`^Escape hatch: +refuse`)
	u.deadbolt("why", "granted.example.test:443").OK().Out("allowed")
	u.deadbolt("run", "-c", "echo new | tee ~/notes/f ~/out.txt ~/shared/f ~/legacy/f ~/more/f ~/edited/f && cat ~/.aws/config ~/.kube/config").
		OK().Out("^region\ncluster$").Lacks("deadbolt trust")
	for _, name := range []string{"notes/f", "out.txt", "shared/f", "legacy/f", "more/f", "edited/f"} {
		if got := u.read("home/" + name); got != "new\n" {
			t.Errorf("%s holds %q", name, got)
		}
	}
	u.deadbolt("run", "touch", "/mnt/home/blocked").Fails()

	// Writing the files again loses nothing, and an old grant can be taken back.
	u.deadbolt("allow", "host", "later.example.test").OK()
	u.listsRules(t)
	u.deadbolt("revoke", "write", "/mnt/home/notes").OK()
	u.deadbolt("run", "touch", "/mnt/home/notes/g").Fails()
	u.deadbolt("revoke", "trust").OK()
	u.deadbolt("run", "touch", "/mnt/home/shared/g").Fails().Err("deadbolt trust")
}

func upgradeKeepsTheLog(t *testing.T, u upgraded) {
	u.deadbolt("allow", "host", "later.example.test").OK()
	then, now := u.read("said/log.jsonl"), u.deadbolt("log", "--json", "-n", "0").OK().Stdout
	if added, ok := strings.CutPrefix(now, then); !ok || !strings.Contains(added, "later.example.test") {
		t.Errorf("the log was\n%s\nand after one more grant it is\n%s", then, now)
	}
	u.deadbolt("log").OK().Out(`denied +connect blocked.example.test:80`)
}

func upgradeKeepsPrivateFolders(t *testing.T, u upgraded) {
	u.deadbolt("cache", "--all").OK().Out("/mnt/home/app").Out("/mnt/home/declined")
	u.deadbolt("run", "-c", `cat "$TMPDIR/kept" "${XDG_CACHE_HOME:-$HOME/.cache}/kept"`).OK().Out("^temp\ncache$")
	u.deadbolt("cache", "clear", "--all").OK()
	if tree := u.Tree(u.root); strings.Contains(tree, "kept") {
		t.Errorf("clearing has left files of the release:\n%s", tree)
	}
}

func upgradeKeepsARefusal(_ *testing.T, u upgraded) {
	term := u.Terminal(u.Command("bwrap", u.arguments("declined", "run", "touch", "/mnt/home/shared/f")...))
	if term.Expect(`Trust them|not applying`)[0] != "not applying" {
		u.T().Fatal("deadbolt asks again about grants that the user has declined")
	}
	term.Wait().Fails()
}
