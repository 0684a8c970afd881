package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// stopWhenReplaced ends the run if a masked path in a writable folder comes to
// name another file. No mount covers that one, and there Landlock cannot keep
// it closed.
func (r *Run) stopWhenReplaced(m *policy.Mask, path string, matcher *policy.Matcher) error {
	w := fileWatch{path: path}
	for dir := path; dir != "/" && matcher.Granted(policy.Parent(dir)); {
		dir = policy.Parent(dir)
		w.folders = append(w.folders, dir)
	}
	w.before, _ = os.Lstat(path) // reading it will tell what else is wrong
	// The engine may itself put a placeholder at a sealed path.
	if w.folders == nil || w.before == nil && matcher.Sealed(path) {
		return nil
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return fmt.Errorf("watch it: inotify_init1: %w", err)
	}
	w.events = os.NewFile(uintptr(fd), "inotify")
	var watching sync.WaitGroup
	r.onClose(func() { w.events.Close(); watching.Wait() })
	if err := w.follow(); err != nil {
		return fmt.Errorf("watch it: inotify_add_watch: %w", err)
	}
	watching.Go(func() {
		if <-r.started; r.process != nil && w.awaitChange() {
			_ = r.process.Kill() // fails only if it has ended
			r.noticeAbout(m, "stopped the command, since this masked file was replaced, made or removed while it ran")
		}
	})
	return nil
}

// fileWatch notices when a path stops naming the same file, or none.
type fileWatch struct {
	path    string
	before  os.FileInfo // nil if there was none
	folders []string    // those on the way, the nearest first
	events  *os.File
	parent  int32 // the watch on the nearest
}

// follow watches the folders that exist now.
func (w *fileWatch) follow() error {
	raw, err := w.events.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) {
		// From the top, so that a folder made meanwhile raises an event.
		for _, dir := range slices.Backward(w.folders) {
			watch, err := unix.InotifyAddWatch(int(fd), dir, unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVE|unix.IN_ONLYDIR)
			if w.parent = int32(watch); err != nil {
				if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) {
					failure = err
				}
				return
			}
		}
	})
	return errors.Join(err, failure)
}

// awaitChange returns false once the events are closed. Losing sight of the
// file counts as a change.
func (w *fileWatch) awaitChange() bool {
	for buf, batch := make([]byte, 4096), []byte(nil); ; {
		now, _ := os.Lstat(w.path)
		switch exists := now != nil; {
		case exists != (w.before != nil), exists && !os.SameFile(w.before, now):
			return true
		case exists && w.named(batch): // a new file may get the number of the one that it replaces
			return true
		}
		n, err := w.events.Read(buf)
		if err != nil {
			return !errors.Is(err, os.ErrClosed)
		}
		if batch = buf[:n]; w.before == nil {
			if _, lost := errors.AsType[unix.Errno](w.follow()); lost { // and not just closed
				return true
			}
		}
	}
}

func (w *fileWatch) named(batch []byte) bool {
	for len(batch) >= unix.SizeofInotifyEvent {
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(batch[unix.SizeofInotifyEvent-4:]))
		name := string(bytes.TrimRight(batch[unix.SizeofInotifyEvent:end], "\x00"))
		if int32(binary.NativeEndian.Uint32(batch)) == w.parent && name == filepath.Base(w.path) {
			return true
		}
		batch = batch[end:]
	}
	return false
}
