//go:build unix

package config

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func TestListedSocketFolderLetsASessionReuseItsRules(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir) // a socket's address is short
	listen := func(name string) {
		l, err := net.Listen("unix", name)
		testbed.Must(t, err)
		t.Cleanup(func() { l.Close() })
	}
	var memo fspath.Memo[int, []string]
	computed := 0
	reveals := func(wantComputed int, want ...string) {
		t.Helper()
		got, err := memo.Get(0, func() (names []string, _ error) {
			computed++
			p := policy.Policy{Network: policy.Network{UnixSockets: []policy.PathRule{{Base: dir}}}}
			revealSockets(&p)
			for _, rule := range p.Files.AllowRead {
				names = append(names, filepath.Base(rule.Base))
			}
			return names, nil
		})
		if err != nil || !slices.Equal(got, want) || computed != wantComputed {
			t.Errorf("got %q (%v) after %d computations, want %q after %d", got, err, computed, want, wantComputed)
		}
	}
	listen("first")
	reveals(1, "first")
	testbed.Must(t, os.WriteFile("key", nil, 0o600))
	reveals(1, "first")
	listen("second")
	reveals(2, "first", "second")
	testbed.Must(t, os.Rename("key", "first"))
	reveals(3, "second")
}
