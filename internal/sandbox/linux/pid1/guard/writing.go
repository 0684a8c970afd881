//go:build linux

package guard

import (
	"encoding/binary"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// maxDrafts bounds the descriptors kept for open drafts.
	maxDrafts = 256

	// leaseCheck is how long, in milliseconds, a reader waits for a draft that is still open.
	leaseCheck = 20
)

// writing holds the open drafts. All but open is guarded by the tree lock.
type writing struct {
	open    atomic.Int32
	inotify int
	begun   chan struct{}  // wakes the goroutine that waits for closes
	drafts  map[int]*draft // by watch
}

// openDraft opens a file whose content is to be judged for the caller.
func (r *request) openDraft(e entry, at place, how openHow) (int, error) {
	if err := r.exclusive(); err != nil {
		return -1, err
	}
	if err := r.startWatching(); err != nil {
		return -1, err
	}
	if len(r.writing.drafts) == maxDrafts {
		return -1, unix.ENFILE
	}
	d, err := r.newDraft(e, at, how)
	if err != nil {
		return -1, err
	}
	fd, err := d.openTemp(how)
	if err == nil {
		err = r.watch(fd, d)
	}
	if err != nil {
		_ = unix.Close(fd)
		d.withdraw()
		d.close()
	}
	return fd, err
}

func (g *Guard) watch(fd int, d *draft) error {
	w := &g.writing
	id, err := unix.InotifyAddWatch(w.inotify, ownFD(fd), unix.IN_CLOSE_WRITE|unix.IN_ONESHOT)
	if err != nil {
		return err
	}
	w.drafts[id] = d
	w.open.Add(1)
	select {
	case w.begun <- struct{}{}:
	default:
	}
	return nil
}

func (g *Guard) startWatching() error {
	w := &g.writing
	if w.drafts != nil {
		return nil
	}
	var err error
	if w.inotify, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
		return err
	}
	w.drafts, w.begun = map[int]*draft{}, make(chan struct{}, 1)
	go func() {
		for range w.begun {
			for w.open.Load() > 0 {
				if !g.awaitClosed(leaseCheck) {
					g.tendLeases()
				}
			}
		}
	}()
	return nil
}

// Settle judges the drafts that have been closed. It keeps a call, or the end of
// a command, from overtaking the close that came before it.
func (g *Guard) Settle() {
	if g.writing.open.Load() > 0 {
		g.awaitClosed(0)
	}
}

func (g *Guard) awaitClosed(timeout int) bool {
	w := &g.writing
	if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(w.inotify), Events: unix.POLLIN}}, timeout); n <= 0 {
		return false
	}
	g.tree.Lock()
	defer g.tree.Unlock()
	g.settleEvents()
	return true
}

func (g *Guard) settleEvents() {
	// Events about a file carry no name, and each watch gives two at most.
	var events [2 * maxDrafts * unix.SizeofInotifyEvent]byte
	n, _ := unix.Read(g.writing.inotify, events[:])
	for at := 0; at < n; at += unix.SizeofInotifyEvent {
		g.settle(int(int32(binary.NativeEndian.Uint32(events[at:]))))
	}
}

// tendLeases lets in the readers of drafts that are still open. They may be
// their very writers, which would otherwise wait for themselves.
func (g *Guard) tendLeases() {
	g.tree.Lock()
	defer g.tree.Unlock()
	// A reader that came after a close is found only together with that close.
	var waited []int
	for id, d := range g.writing.drafts {
		if !d.leased {
			d.lease()
		} else if d.awaited() {
			waited = append(waited, id)
		}
	}
	g.settleEvents()
	for _, id := range waited {
		if d := g.writing.drafts[id]; d != nil {
			d.unlease()
		}
	}
}

func (g *Guard) settleAll() {
	for id := range g.writing.drafts {
		g.settle(id)
	}
}

func (g *Guard) settle(id int) {
	w := &g.writing
	if d := w.drafts[id]; d != nil {
		delete(w.drafts, id)
		g.conclude(d)
		d.close()
		w.open.Add(-1)
	}
}
