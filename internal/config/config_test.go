//go:build unix

package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// load makes files under a new folder that holds home and home/project. Content
// that starts with "->" makes a link.
func load(t *testing.T, settings string, files map[string]string) (c *Config, root string) {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	testbed.Must(t, err)
	files["home/project/README"], files["home/.config/deadbolt/settings.json"] = "", strings.ReplaceAll(settings, "@ROOT", root)
	for name, content := range files {
		path := filepath.Join(root, name)
		testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			testbed.Must(t, os.Symlink(target, path))
		} else {
			testbed.Must(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	c, err = Load(Options{Project: root + "/home/project", Env: []string{"HOME=" + root + "/home"}})
	testbed.Must(t, err)
	return c, root
}

func TestAnswersFollowTheEngine(t *testing.T) {
	c, root := load(t, `{"sandbox":{"filesystem":{"denyWrite":["**/*.lock"],"allowWrite":["~/logs/*.log"]}}}`, map[string]string{
		"home/project/old.lock": "", "home/logs/old.log": "", "home/project/src/hooks/use.js": "",
		"home/project/nested/.git/HEAD": "", "home/project/bare/HEAD": "ref: refs/heads/main\n", "home/project/short": "->nested/.git",
	})
	engines := []policy.Abilities{policy.Guarded(), {ReplacesFiles: true}, policy.Seatbelt()}
	for name, want := range map[string]string{ // writable with the guard, without it, and under Seatbelt
		"old.lock":                     "[false false false]",
		"new.lock":                     "[false true false]",
		"../logs/old.log":              "[true true true]",
		"../logs/new.log":              "[true false true]",
		"src/hooks/use.js":             "[true true true]",
		"nested/.git/hooks/pre-commit": "[false true false]",
		"nested/.git/hooks/a.sample":   "[true true true]",
		"short/config":                 "[false true false]",
		"bare/hooks/update":            "[false true true]",
		".envrc":                       "[false false false]",
	} {
		var got []bool
		for _, can := range engines {
			a := c.Judge(can).Write(root + "/home/project/" + name)
			if got = append(got, a.Allowed()); a.Intended.Allowed() != got[0] {
				t.Errorf("%s: the rules' own answer depends on the engine %+v", name, can)
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", name, got, want)
		}
	}
}

func TestSecretsAreInThePolicy(t *testing.T) {
	c, root := load(t, `{"sandbox":{"network":{"parentProxy":{"http":"http://me:dummy@proxy.test"}}}}`,
		map[string]string{"home/.yarnrc.yml": "npmAuthToken: dummy\n"})
	guarded, seatbelt := c.Judge(policy.Guarded()), c.Judge(policy.Seatbelt())
	if guarded.Read(root + "/home/.config/deadbolt/settings.json").Allowed() {
		t.Error("the proxy's password can be read")
	}
	if a := guarded.Read(root + "/home/.yarnrc.yml"); !a.Allowed() || a.Replaced == nil {
		t.Errorf("with mounts: %+v", a)
	}
	if seatbelt.Read(root + "/home/.yarnrc.yml").Allowed() {
		t.Error("an engine that cannot replace a file shows the real one")
	}
}

func TestFinalLeavesTheConfigAlone(t *testing.T) {
	c, _ := load(t, `{"permissions":{"deny":["Read(.env)"]}}`, map[string]string{"home/project/.env": "->README"})
	before := fmt.Sprint(c.Policy)
	first := fmt.Sprint(c.Final(policy.Guarded(), Prepared{Certificates: "/a"}))
	c.Final(policy.Abilities{}, Prepared{Certificates: "/b"})
	if fmt.Sprint(c.Policy) != before || fmt.Sprint(c.Final(policy.Guarded(), Prepared{Certificates: "/a"})) != first {
		t.Error("one final policy has changed another")
	}
}

func TestSearchOfAllOfHomeIsBounded(t *testing.T) {
	deep := strings.Repeat("d/", 30)
	files := map[string]string{"home/project/" + deep + ".env": "", "home/other/.env": "", "home/work/" + deep + ".env": ""}
	for i := range 100 {
		files[fmt.Sprintf("home/crowd/a/%d/f", i)] = ""
	}
	c, root := load(t, `{"permissions":{"deny":["Read(~/**/.env)"]}}`, files)
	c.searchBudget = 100 * folderCost
	j := c.Judge(policy.Guarded())
	for _, name := range []string{"home/project/" + deep + ".env", "home/other/.env"} {
		if j.Read(filepath.Join(root, name)).Allowed() {
			t.Errorf("%s can be read", name)
		}
	}
	far := root + "/home/work/" + deep + ".env"
	if a := j.Read(far); !a.Allowed() || a.Intended.Allowed() || len(SearchWarnings(j.Policy())) != 1 {
		t.Errorf("a match beyond the search is not owned up to: %+v", a)
	}

	// The remedy is to name the folder.
	c.Policy.Files.DenyRead = append(c.Policy.Files.DenyRead, policy.PathRule{Base: root + "/home/work", Glob: "**/.env"})
	if !slices.Contains(c.Final(policy.Guarded(), Prepared{}).Matches, far) {
		t.Error("a pattern under a named folder is not searched in full")
	}
}
