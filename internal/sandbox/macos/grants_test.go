//go:build darwin || linux

package macos

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func TestMissingGrantsAreMadeAndRemovedIfEmpty(t *testing.T) {
	b := newBed(t, `test -d "$0/empty/deep" && echo a > "$0/used/deep/file" && echo b > "$0/logs/out.log"`)
	root := fspath.Real(t.TempDir())
	b.spec.Args = append(b.spec.Args, root)
	for _, name := range []string{"/empty/deep", "/used/deep", "/logs/out.log"} {
		b.spec.Policy.Files.AllowWrite = append(b.spec.Policy.Files.AllowWrite, policy.PathRule{Base: root + name})
	}
	if out, exit := b.run(t); exit.Code != 0 {
		t.Fatalf("%+v: %s", exit, out)
	}
	if left, want := fspath.Subfolders(root), []string{root + "/logs", root + "/used"}; !slices.Equal(left, want) {
		t.Errorf("left %q, want %q", left, want)
	}
}

func TestGrantStaysWhileAnotherRunUsesIt(t *testing.T) {
	dir := fspath.Real(t.TempDir()) + "/build"
	var first, second grants
	must(t, first.hold(dir))
	must(t, second.hold(dir))
	defer second.release()
	first.release()
	_, err := os.Stat(dir)
	must(t, err)
}

func TestWeakerNamesOpenSockets(t *testing.T) {
	var p policy.Policy
	p.Network.AllUnixSockets.Value = true
	if lines := strings.Join(weaker(&p), "\n"); !strings.Contains(lines, "allowAllUnixSockets") {
		t.Errorf("got:\n%s", lines)
	}
}
