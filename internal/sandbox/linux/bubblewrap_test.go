//go:build linux

package linux

import (
	"slices"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

func TestTooManyMountsForBubblewrap(t *testing.T) {
	for count, refused := range map[int]bool{2900: false, 3100: true} {
		mounts := slices.Repeat([]plan.Mount{{Kind: plan.ReadOnly, Path: "/a", Source: "/a"}}, count)
		_, files, err := bubblewrap(plan.Tree{Mounts: mounts})
		for _, f := range files {
			f.Close()
		}
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "namespaces engine") {
			t.Errorf("%d mounts: %v", count, err)
		}
	}
}
