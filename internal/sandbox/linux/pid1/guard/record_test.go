//go:build linux

package guard

import (
	"errors"
	"os"
	"testing"
)

// Another call may be about to use what it has found out about the path of a folder.
func TestFolderMovesOnlyWithTheTreeHeldAlone(t *testing.T) {
	top := t.TempDir()
	dir, err := os.Open(top)
	if err := errors.Join(err, os.Mkdir(top+"/folder", 0o700), os.WriteFile(top+"/file", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	for _, c := range []struct {
		from, to               string
		exchange, alone, moves bool
	}{
		{from: "file", to: "new", moves: true},
		{from: "folder", to: "new"},
		{from: "file", to: "folder", exchange: true},
		{from: "folder", to: "new", alone: true, moves: true},
	} {
		r, moved := &request{Guard: New(Config{}), alone: c.alone}, false
		err := r.recordRename(child(int(dir.Fd()), top, c.from), child(int(dir.Fd()), top, c.to), c.exchange, func() error { moved = true; return nil })
		if moved != c.moves || errors.Is(err, errAlone) == c.moves {
			t.Errorf("%+v: moved %t, %v", c, moved, err)
		}
	}
}
