package toolenv

import (
	"os"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func TestCacheFollowsNoLinkOut(t *testing.T) {
	s := newDirs(t, map[string]string{"private/name": ""})
	c := cache(s.Cache)
	must(t, c.file("own/name", nil))
	must(t, os.Symlink(s.Home+"/private", s.Cache+"/planted"))
	for dir, want := range map[string]bool{"own": true, "planted": false} {
		if listed, timed := len(c.list(dir, 9)) > 0, !c.modified(dir+"/name").IsZero(); listed != want || timed != want {
			t.Errorf("%s: listed %t, gave a time %t", dir, listed, timed)
		}
	}
}

func TestFollowedFileLetsASessionReuseItsCaches(t *testing.T) {
	s := newDirs(t, map[string]string{".cache/pre-commit/db.db": "first"})
	var memo fspath.Memo[int, Result]
	computed := 0
	get := func() string {
		_, err := memo.Get(0, func() (Result, error) { computed++; return Caches(s, &policy.Policy{}, Needs{}) })
		must(t, err)
		return read(t, s.Cache+"/pre-commit/db.db")
	}
	get() // it makes the copy
	get()
	if got := get(); got != "first" || computed != 2 {
		t.Errorf("the copy holds %q, after %d computations", got, computed)
	}
	source, later := s.Home+"/.cache/pre-commit/db.db", time.Now().Add(time.Minute)
	must(t, os.WriteFile(source, []byte("second"), 0o600))
	must(t, os.Chtimes(source, later, later))
	if got := get(); got != "second" {
		t.Errorf("after a change, the copy holds %q", got)
	}
}
