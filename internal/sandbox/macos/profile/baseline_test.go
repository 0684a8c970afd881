package profile

import (
	"slices"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/builtin"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	places "github.com/deadbolt-sandbox/deadbolt/internal/project"
)

func TestBuiltInRulesAreEnforced(t *testing.T) {
	s := places.Dirs{
		Home: home, Project: project, Temp: temp,
		Config: home + "/.config/deadbolt", State: home + "/.local/state/deadbolt", Cache: home + "/.cache/deadbolt/id",
	}
	for _, srt := range []bool{false, true} {
		p, _, err := builtin.Apply(&policy.Policy{SRT: srt}, s)
		if err != nil {
			t.Fatal(err)
		}
		p = final(p, false)
		text, err := Compile(Input{Policy: p, Tag: "t", Self: "/self"})
		if err != nil {
			t.Fatal(err)
		}
		m, matcher := load(text, true), policy.NewMatcher(p.Files, true)
		for _, r := range slices.Concat(p.Files.DenyRead, p.Files.AllowRead, p.Files.AllowWrite, p.Files.Protect, p.Files.Unprotect) {
			for _, path := range []string{r.Base, r.Base + "/x.pub", r.Base + "x"} {
				read, write := m.allows("file-read-data", file(path)), m.allows("file-write-data", file(path))
				if read != matcher.Read(path).Allowed() || write != (matcher.Write(path).Allowed() && !InRepository(p, path)) {
					t.Errorf("srt %v, %s: the profile has read %v, write %v", srt, path, read, write)
				}
			}
		}
	}
}
