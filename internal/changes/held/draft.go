//go:build linux

package held

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const maxDrafts = 256

// draft is a nameless file that a command writes in the place of a protected one.
// What counts is a copy of it, taken when it is closed: the command may keep another
// descriptor, but cannot reach the copy.
type draft struct {
	path   string
	author author
	file   *os.File // for reading
}

// newDraft returns the command's descriptor.
func (d *Desk) newDraft(path string, by author, start *File, flags int) (*os.File, error) {
	if len(d.drafts) >= maxDrafts {
		return nil, unix.ENFILE
	}
	if err := d.watchCloses(); err != nil {
		return nil, err
	}
	name := d.store.folder.Path("draft.new")
	os.Remove(name) // from a crash
	defer os.Remove(name)
	if err := os.WriteFile(name, start.Data, 0o600); err != nil {
		return nil, err
	}
	own, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	// The close of a descriptor that can only read would never be reported.
	if flags &= unix.O_ACCMODE | unix.O_APPEND; flags&unix.O_ACCMODE != unix.O_WRONLY {
		flags = flags&unix.O_APPEND | unix.O_RDWR
	}
	theirs, err := os.OpenFile(name, flags, 0)
	watch := 0
	if err == nil {
		watch, err = unix.InotifyAddWatch(d.inotify, name, unix.IN_CLOSE_WRITE|unix.IN_ONESHOT)
	}
	if err = errors.Join(err, own.Chmod(start.Mode)); err != nil {
		own.Close()
		theirs.Close()
		return nil, err
	}
	d.drafts[watch] = &draft{path: path, author: by, file: own}
	return theirs, nil
}

func (d *Desk) watchCloses() (err error) {
	if d.closes != nil {
		return nil
	}
	if d.inotify, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
		return os.NewSyscallError("inotify_init", err)
	}
	d.closes = os.NewFile(uintptr(d.inotify), "inotify")
	raw, err := d.closes.SyscallConn()
	if err != nil {
		return err
	}
	readable := func(fd uintptr) bool {
		n, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		return n > 0
	}
	closes := d.closes
	settle := func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		return d.closes == closes && d.withStore(func() error { return nil }) == nil
	}
	go func() {
		// Whoever holds the lock reads the events, so that no request overtakes a close.
		for raw.Read(readable) == nil && settle() {
			continue
		}
	}()
	return nil
}

func (d *Desk) settleClosed() {
	if d.closes == nil {
		return
	}
	// Events about a file carry no name, and each watch gives two at most.
	var events [2 * maxDrafts * unix.SizeofInotifyEvent]byte
	n, _ := unix.Read(d.inotify, events[:])
	for at := 0; at < n; at += unix.SizeofInotifyEvent {
		if watch := int(int32(binary.NativeEndian.Uint32(events[at:]))); d.drafts[watch] != nil {
			d.settle(d.drafts[watch])
			d.discard(watch)
		}
	}
}

// settleAll takes a copy of drafts that are still open, oldest first. They stay open.
func (d *Desk) settleAll(chosen func(*draft) bool) {
	for _, watch := range slices.Sorted(maps.Keys(d.drafts)) {
		if chosen(d.drafts[watch]) {
			d.settle(d.drafts[watch])
		}
	}
}

func (d *Desk) settle(open *draft) {
	f, err := readOpen(open.file)
	if err = d.offer(open.path, open.author, f, err); err != nil {
		d.tell(open.author.Command, "what the command wrote to "+d.store.Name(open.path)+" was not kept: "+err.Error())
	}
}

func (d *Desk) discard(watch int) {
	d.drafts[watch].file.Close()
	delete(d.drafts, watch)
}

// draftsOf returns the watches of a path's open drafts, oldest first.
func (d *Desk) draftsOf(path string) []int {
	watches := slices.Sorted(maps.Keys(d.drafts))
	return slices.DeleteFunc(watches, func(watch int) bool { return d.drafts[watch].path != path })
}

// view returns what the commands have left at a path, and whether they can see a file there.
func (d *Desk) view(path string) (f *File, visible bool, err error) {
	_, err = statAt(path)
	visible = err == nil
	if open := d.draftsOf(path); len(open) > 0 {
		f, err = readOpen(d.drafts[open[len(open)-1]].file)
		return f, visible, err
	}
	c, err := d.store.get(path, "")
	if c != nil || err != nil {
		return c.file(), visible, err
	}
	f, err = d.store.onHost(path)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	return f, visible, err
}

func permissions(mode uint32) fs.FileMode { return fs.FileMode(mode).Perm() }
