package settings

import (
	"fmt"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// manyRules returns a file with n rules, a fifth of each kind.
func manyRules(n int) string {
	list := func(format string) string {
		entries := make([]string, n/5)
		for i := range entries {
			entries[i] = fmt.Sprintf(`"`+format+`"`, i)
		}
		return "[" + strings.Join(entries, ",\n") + "]"
	}
	return fmt.Sprintf(`{"permissions":{"deny":%s},"sandbox":{"network":{"allowedDomains":%s},
		"filesystem":{"allowWrite":%s,"allowRead":%s,"denyWrite":%s}}}`,
		list("Read(~/secret/%d)"), list("*.h%d.test"), list("~/out/%d"), list("~/secret/%d/public"), list("**/name%d"))
}

func TestTenThousandRules(t *testing.T) {
	w := newWorld(t, files{projectFile: manyRules(10000)})
	p := w.trusted().Policy
	m := policy.NewMatcher(p.Files, false)
	for i := range 2000 {
		secret := fmt.Sprintf("%s/secret/%d", w.dirs.Home, i)
		if m.Read(secret).Allowed() || !m.Read(secret+"/public").Allowed() || m.Write(fmt.Sprintf("%s/a/name%d", w.dirs.Project, i)).Cause != policy.CauseDenied {
			t.Fatalf("rule %d does not hold", i)
		}
	}
	equal(t, p.Network.Allow[1999].Source.Line, 3999)
}

// The time per rule should be about the same for each size.
func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{0, 10, 1000, 10000} {
		b.Run(fmt.Sprintf("rules=%d", n), func(b *testing.B) {
			w := newWorld(b, nil)
			if n > 0 {
				w.write(userFile, manyRules(n))
			}
			for b.Loop() {
				w.load()
			}
		})
	}
}
