//go:build linux

package placeholder

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRoot(t *testing.T) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return root
}

func wantEmpty(t *testing.T, root string) {
	t.Helper()
	if left, err := os.ReadDir(root); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v %v", left, err)
	}
}

func TestOverlappingRunsKeepAndThenClear(t *testing.T) {
	root := newRoot(t)
	shapes := map[string]Shape{root + "/a/b": {Ignored: true}, root + "/a/file": {File: true, Content: ".\n"}}
	var runs sync.WaitGroup
	for range 8 {
		runs.Go(func() {
			for range 50 {
				var s Set
				for path, shape := range shapes {
					var before, after unix.Stat_t
					if err := s.Hold(root, path, shape); err != nil {
						t.Error(err)
					} else if unix.Lstat(path, &before) != nil || unix.Lstat(path, &after) != nil || before.Ino != after.Ino {
						t.Errorf("%s went while it was held", path)
					}
				}
				s.Release()
			}
		})
	}
	runs.Wait()
	wantEmpty(t, root)
}

func TestWhatIsFilledOrWasThereStays(t *testing.T) {
	root := newRoot(t)
	must(t, os.Mkdir(root+"/own", 0o755))
	var s Set
	must(t, s.Hold(root, root+"/own", Shape{Ignored: true}))
	must(t, s.Hold(root, root+"/folder", Shape{Ignored: true}))
	must(t, s.Hold(root, root+"/file", Shape{File: true}))
	must(t, os.WriteFile(root+"/folder/x", nil, 0o600))
	must(t, os.WriteFile(root+"/file", []byte("x"), 0o600))
	s.Release()
	for _, name := range []string{"own", "folder", "folder/x", "file"} {
		if info, err := os.Stat(root + "/" + name); err != nil || info.Mode()&os.ModeSticky != 0 {
			t.Errorf("%s: %v %v", name, info, err)
		}
	}
	if _, err := os.Stat(root + "/folder/.gitignore"); err == nil {
		t.Error("the user's files stay ignored")
	}
}

func TestSweepClearsOnlyAfterACrash(t *testing.T) {
	root := newRoot(t)
	var s Set
	must(t, s.Hold(root, root+"/a", Shape{Ignored: true}))
	Sweep(root+"/a", Shape{})
	_, err := os.Stat(root + "/a")
	must(t, err)
	unix.Close(int(s.held[0].lease.Fd()))
	Sweep(root+"/a", Shape{})
	wantEmpty(t, root)
}

func TestIgnoreFileThatWasNeverFilledGoesToo(t *testing.T) {
	root := newRoot(t)
	var s Set
	for name, shape := range map[string]Shape{"/ours": {Ignored: true}, "/granted": {}} {
		must(t, s.Hold(root, root+name, shape))
		must(t, os.WriteFile(root+name+"/.gitignore", nil, 0o644))
	}
	s.Release()
	must(t, os.Remove(root+"/granted/.gitignore")) // a command's own file
	must(t, os.Remove(root+"/granted"))
	wantEmpty(t, root)
}

func TestPlantedLinkIsNotFollowed(t *testing.T) {
	root, elsewhere := newRoot(t), newRoot(t)
	must(t, os.Symlink(elsewhere, root+"/a"))
	var s Set
	defer s.Release()
	if err := s.Hold(root, root+"/a/b", Shape{}); err == nil {
		t.Error("no error")
	}
	wantEmpty(t, elsewhere)
}

func TestRemovedPlaceholderIsMadeAgain(t *testing.T) {
	root := newRoot(t)
	var s Set
	must(t, s.Hold(root, root+"/a", Shape{Ignored: true}))
	must(t, os.RemoveAll(root+"/a"))
	must(t, s.Hold(root, root+"/a/b", Shape{File: true}))
	s.Release()
	wantEmpty(t, root)
}
