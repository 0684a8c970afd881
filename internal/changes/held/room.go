//go:build linux

package held

import (
	"fmt"
	"os"
)

const maxTotal = 64 << 20

var errFull = fmt.Errorf("a project holds at most %d changes and %d MiB", maxChanges, maxTotal>>20)

// room is an amount of changes and of their content.
type room struct {
	changes int
	bytes   int64
}

// hasRoom returns errFull unless the store can take that much content for a path. Counting
// each time would be quadratic, so a count serves for a few small changes. Sandboxes that
// run at once may each pass the limits by that much.
func (d *Desk) hasRoom(path, key string, size int) error {
	if d.spare.changes > 0 && d.spare.bytes >= int64(size) {
		d.spare = room{d.spare.changes - 1, d.spare.bytes - int64(size)}
		return nil
	}
	entries, err := os.ReadDir(d.store.folder.Path(changesFolder))
	free, own := room{maxChanges - 1, maxTotal - int64(size)}, digest(path, key)
	for _, e := range entries {
		if info, err := e.Info(); err == nil && e.Name() != own {
			free = room{free.changes - 1, free.bytes - info.Size()}
		}
	}
	if d.spare = (room{min(free.changes, 64), min(free.bytes, 1<<20)}); free.changes < 0 || free.bytes < 0 {
		return errFull
	}
	return err
}
