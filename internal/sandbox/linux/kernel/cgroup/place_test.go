//go:build linux

package cgroup

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFind(t *testing.T) {
	const own = "parent/own/"
	for name, c := range map[string]struct {
		files map[string]string
		uid   int
		want  Place // its folder is empty for none
	}{
		"root":                {map[string]string{own + "cgroup.subtree_control": "cpu memory"}, 0, Place{dir: "own"}},
		"a terminal's scope":  {map[string]string{"parent/cgroup.subtree_control": "memory", own + "pids.max": "99\n", own + "cpu.max": "max 100000"}, 7, Place{dir: "parent", tasks: 99}},
		"a scope with limits": {map[string]string{"parent/cgroup.subtree_control": "memory", own + "memory.max": "4096"}, 7, Place{}},
		"delegated":           {map[string]string{own + "cgroup.controllers": "memory"}, 7, Place{dir: "own", occupied: true}},
		"a container's":       {map[string]string{own + "cgroup.controllers": "memory"}, 0, Place{}},
		"with strangers":      {map[string]string{own + "cgroup.controllers": "memory", own + "cgroup.procs": "0\n42\n"}, 7, Place{}},
		"without memory":      {map[string]string{own + "cgroup.controllers": "pids"}, 7, Place{}},
		"not this process's":  {map[string]string{own + "cgroup.subtree_control": "memory", own + "cgroup.procs": "1"}, 0, Place{}},
	} {
		top := t.TempDir()
		usual := map[string]string{"parent/cgroup.procs": "", "parent/cgroup.subtree_control": "", own + "cgroup.procs": "42\n", own + "cgroup.subtree_control": ""}
		for _, files := range []map[string]string{usual, c.files} {
			for file, text := range files {
				if os.MkdirAll(filepath.Join(top, own), 0o700) != nil || os.WriteFile(filepath.Join(top, file), []byte(text), 0o600) != nil {
					t.Fatal("cannot write", file)
				}
			}
		}
		got, found := find(filepath.Join(top, own), 42, c.uid)
		if got.dir = filepath.Base(got.dir); !found {
			got = Place{}
		}
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
