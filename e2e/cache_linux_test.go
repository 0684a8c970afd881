package e2e

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func TestCacheClearNeverDisturbsARun(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	var over atomic.Bool
	var clearing sync.WaitGroup
	defer clearing.Wait()
	defer over.Store(true)
	for range 2 {
		clearing.Go(func() {
			for !over.Load() {
				if r := b.Deadbolt("cache", "clear", "--all"); r.Code != 0 && (r.Code != 1 || !strings.Contains(r.Stderr, "a running command")) {
					t.Error(r)
					return
				}
			}
		})
	}
	for range 10 {
		b.Deadbolt("run", "sh", "-ec", `for d in "$TMPDIR" "$XDG_CACHE_HOME"; do echo x > "$d/f"; cat "$d/f"; done`).OK()
	}
}

func TestCacheClearStopsAtAMount(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "unshare", "mount", "testnet")
	b := testbed.New(t)
	b.Write("precious/file", "precious")
	temp := b.Deadbolt("run", "-c", `mkdir "$TMPDIR/mounted"; printf %s "$TMPDIR"`).OK().Stdout
	b.Run("unshare", "-cm", "--keep-caps", "sh", "-ec", `mount --bind precious "$0/mounted"; deadbolt cache clear`, temp).Exits(1).Err("busy")
	b.Deadbolt("cache", "clear").OK()
	b.Deadbolt("cache", "--all").OK().Lacks("project|unknown")
	b.Read("precious/file")
}
