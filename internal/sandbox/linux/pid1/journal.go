//go:build linux

package pid1

import (
	"os"
	"slices"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/pack"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// recordIn has the guard record the command's changes. The first that it cannot
// save is reported at once.
func (c *command) recordIn(journal *os.File) {
	var first sync.Once
	c.journal = journal
	c.recorder = pack.NewRecorder(journal, func(path string, why error) {
		first.Do(func() { c.send(protocol.Event{Notice: pack.Unsaved(path, why)}) })
	})
}

// recorders returns nil if no command of this sandbox can have a journal. The
// guard then stops fewer calls.
func (s *sandbox) recorders() func(tid int) *pack.Recorder {
	if !s.plan.Lasting && !slices.Contains(s.first.Exec.Descriptors, protocol.Journal) {
		return nil
	}
	return func(tid int) *pack.Recorder { return s.commandOf(tid).recorder }
}
