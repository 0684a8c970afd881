//go:build linux

package linux

import (
	"os"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/cgroup"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

func resourceMethod() string {
	if _, found := cgroup.Find(); found {
		return engine.ByCgroup
	}
	return engine.ByPolling
}

// bounds is a command's cgroup, if it has one.
type bounds struct {
	mu        sync.Mutex
	group     *cgroup.Group
	explained bool
	released  bool
}

// open returns the file through which the command joins its cgroup, or nil if init is
// to poll. Init counts processes in any case, since a cgroup counts threads.
func (b *bounds) open(c *engine.Command) *os.File {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.Resources == (engine.Resources{}) || b.released {
		return nil
	}
	place, found := cgroup.Find()
	if !found {
		return nil
	}
	var entrance *os.File
	var err error
	if b.group, err = place.Make(c.Resources.Memory, protocol.Tasks(c.Resources)); err == nil {
		entrance, err = b.group.Entrance()
	}
	if err != nil {
		c.Notice("the command's limits are checked by polling, as it got no cgroup: " + err.Error())
	}
	return entrance
}

// explain says once if the kernel has killed the command at its limit.
func (b *bounds) explain(c *engine.Command) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.group != nil && !b.explained && b.group.OutOfMemory() {
		b.explained = true
		c.Notice(report.TooMuchMemory(c.Resources.Memory))
	}
}

// release is called when nothing is left of the command.
func (b *bounds) release(c *engine.Command) {
	b.explain(c)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.group != nil {
		b.group.Remove()
	}
	b.group, b.released = nil, true
}
