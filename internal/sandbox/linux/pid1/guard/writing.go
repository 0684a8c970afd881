//go:build linux

package guard

import (
	"encoding/binary"
	"errors"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxDrafts bounds the descriptors kept for open drafts, and for closed pointers.
const maxDrafts = 256

// draft is a pointer or a config file whose content arrives after its open, and
// is judged when it is closed.
//
// Git reads a pointer straight after writing it, so that is written in place. A
// config is written to a stand-in, and stays empty until it has been judged. Only
// archivers and cp write one that way: git renames a finished file.
type draft struct {
	entry   // with a descriptor of its own
	at      place
	before  snapshot // what a refusal puts back
	existed bool
	standIn int // for a config
}

// writing holds the drafts. All but open is guarded by the tree lock.
type writing struct {
	open    atomic.Int32
	inotify int
	drafts  map[int]*draft // by watch
	closed  []*draft       // pointers, to be judged again at the end
}

// openDraft opens a pointer or a new config for the caller.
func (r *request) openDraft(e entry, at place, how openHow) (int, error) {
	if err := r.exclusive(); err != nil {
		return -1, err
	}
	if err := r.startWatching(); err != nil {
		return -1, err
	}
	d := &draft{entry: e, at: at, standIn: -1}
	var err error
	if d.before, err = load(e); err != nil && !errors.Is(err, unix.ENOENT) {
		return -1, err
	}
	d.existed = err == nil
	if d.dir, err = unix.FcntlInt(uintptr(e.dir), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return -1, err
	}
	fd, err := r.openFile(e, how)
	if err != nil {
		d.close()
		return -1, err
	}
	if at.isConfig() {
		fd, err = d.swapForStandIn(fd, how.flags)
	}
	if err == nil {
		err = r.watch(fd, d)
	}
	if err != nil {
		_ = unix.Close(fd)
		_ = d.undo()
		d.close()
	}
	return fd, err
}

func (d *draft) swapForStandIn(placeholder, flags int) (int, error) {
	defer unix.Close(placeholder)
	if err := unix.Fstat(placeholder, &d.before.stat); err != nil {
		return -1, err
	}
	temp, fd, err := scratch(d.entry, flags&(unix.O_ACCMODE|unix.O_APPEND))
	if err != nil {
		return -1, err
	}
	d.standIn, err = openEntry(temp, unix.O_PATH|unix.O_CLOEXEC, 0)
	_ = unix.Fchmod(fd, d.before.stat.Mode&0o777|0o400)
	return fd, errors.Join(err, unix.Unlinkat(temp.dir, temp.name, 0))
}

func (g *Guard) watch(fd int, d *draft) error {
	w := &g.writing
	if len(w.drafts) == maxDrafts {
		return unix.ENFILE
	}
	id, err := unix.InotifyAddWatch(w.inotify, ownFD(fd), unix.IN_CLOSE_WRITE|unix.IN_ONESHOT)
	if err != nil {
		return err
	}
	if w.drafts[id] != nil {
		// The file is open twice, and the first draft has the content to go back to.
		d.close()
		return nil
	}
	w.drafts[id] = d
	w.open.Add(1)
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
	w.drafts = map[int]*draft{}
	go func() {
		for {
			g.awaitClosed(-1)
		}
	}()
	return nil
}

// settleClosed keeps a call from overtaking the close that came before it.
func (g *Guard) settleClosed() {
	if g.writing.open.Load() > 0 {
		g.awaitClosed(0)
	}
}

func (g *Guard) awaitClosed(timeout int) {
	w := &g.writing
	if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(w.inotify), Events: unix.POLLIN}}, timeout); n <= 0 {
		return
	}
	g.tree.Lock()
	defer g.tree.Unlock()
	// Events about a file carry no name, and each watch gives two at most.
	var events [2 * maxDrafts * unix.SizeofInotifyEvent]byte
	n, _ := unix.Read(w.inotify, events[:])
	for at := 0; at < n; at += unix.SizeofInotifyEvent {
		g.settle(int(int32(binary.NativeEndian.Uint32(events[at:]))))
	}
}

func (g *Guard) settleAll() {
	for id := range g.writing.drafts {
		g.settle(id)
	}
	for _, d := range g.writing.closed {
		// What it points through may have been replaced since.
		if file, ok := g.judgeDraft(d); !ok && file != nil {
			g.undo(d)
		}
	}
}

func (g *Guard) settle(id int) {
	w := &g.writing
	d := w.drafts[id]
	if d == nil {
		return
	}
	delete(w.drafts, id)
	defer w.open.Add(-1)
	switch file, ok := g.judgeDraft(d); {
	case file == nil:
	case !ok || file.install(d.entry, 0) != nil:
		g.undo(d)
	case d.at.isPointer():
		g.keepPointer(d)
		return
	}
	d.close()
}

func (g *Guard) keepPointer(d *draft) {
	w := &g.writing
	if w.closed = append(w.closed, d); len(w.closed) > maxDrafts {
		w.closed[0].close()
		w.closed = w.closed[1:]
	}
}

// judgeDraft reports a draft that is not harmless. It returns no snapshot if the
// name has been removed or given to something else.
func (g *Guard) judgeDraft(d *draft) (*snapshot, bool) {
	if dir, err := g.pathOf(d.dir); err == nil {
		d.entry = child(d.dir, dir, d.name)
	}
	var now unix.Stat_t
	err := unix.Fstatat(d.dir, d.name, &now, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.ENOENT) || err == nil && now.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, false
	}
	source := d.entry
	if d.at.isConfig() {
		if now.Ino != d.before.stat.Ino || now.Size != 0 {
			return nil, false
		}
		source = entry{dir: d.standIn}
	}
	file, err := load(source)
	denial, refused := g.vet(d.entry, d.at, d.before.data, file.data)
	if err != nil {
		denial, refused = g.gitDenial(d.path, d.at.what()+", and unreadable"), true
	}
	if refused {
		g.report(denial)
	}
	return &file, !refused
}

func (g *Guard) undo(d *draft) {
	if err := d.undo(); err != nil {
		g.notice("could not undo the write to " + report.Escape(d.path) + " (" + err.Error() + "): remove it before you run git there")
	}
}

func (d *draft) undo() error {
	restore := func() error {
		if d.existed {
			return d.before.install(d.entry, 0)
		}
		return unix.Unlinkat(d.dir, d.name, 0)
	}
	err := restore()
	var folder unix.Stat_t
	if errors.Is(err, unix.EACCES) && unix.Fstat(d.dir, &folder) == nil {
		// The command has made the folder read-only to keep the file.
		_ = unix.Chmod(ownFD(d.dir), folder.Mode|0o700)
		err = restore()
	}
	if err != nil && unix.Unlinkat(d.dir, d.name, 0) == nil {
		return nil
	}
	return err
}

func (d *draft) close() {
	_ = unix.Close(d.dir)
	if d.standIn >= 0 {
		_ = unix.Close(d.standIn)
	}
}
