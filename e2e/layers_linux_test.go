package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// Each round changes a layer from a sandbox that overlaps with the one before, so
// that slots pile up and are merged. A plain folder gets the same changes.
func TestLayersKeepEveryChange(t *testing.T) {
	if !testbed.Layers() {
		t.Skip("needs layers")
	}
	b := testbed.New(t)
	random := rand.New(rand.NewPCG(1, 2))
	changes := func() string {
		var script strings.Builder
		for range 12 {
			path := "."
			for range 1 + random.IntN(3) {
				path += "/" + string(rune('a'+random.IntN(2)))
			}
			actions := [...]string{"mkdir -p P", "mkdir -p P; echo N >> P/f", "echo N >> P", "chmod -R u+w P; rm -rf P", "rm -f P/f", "chmod 555 P/", "chmod -R u+w P; rm -rf P; mkdir P"}
			script.WriteString(strings.NewReplacer("P", path, "N", fmt.Sprint(random.IntN(100))).Replace(actions[random.IntN(len(actions))]) + "\n")
		}
		return "{ " + script.String() + "} 2>/dev/null; true"
	}
	const show = "find . -mindepth 1 -printf '%p %y %m\n' | sort; grep -r . . | sort"
	run := func(args ...string) string {
		return b.Deadbolt(append([]string{"run"}, args...)...).OK().Stdout
	}
	run("--allow-write", b.Home, "-c", "mkdir -p plain ~/.cache/t; cd plain; "+changes()+"; cp -a . ~/.cache/t")
	for round := range 9 {
		script := changes()
		args := []string{"-c", "(cd plain; " + script + "); cd ~/.cache/t; " + script}
		if round%4 != 3 {
			args = append([]string{"--session", fmt.Sprint("s", round)}, args...)
		}
		run(args...)
		if round%4 == 3 {
			for earlier := round - 3; earlier < round; earlier++ {
				b.Deadbolt("stop", fmt.Sprint("s", earlier)).OK()
			}
		}
		if layer, plain, _ := strings.Cut(run("-c", "(cd ~/.cache/t; "+show+") 2>&1; echo =; cd plain; "+show), "=\n"); layer != plain {
			t.Fatalf("after round %d the layer has\n%s\nin the place of\n%s", round, layer, plain)
		}
	}
	b.Deadbolt("stop", "s8").OK()
}
