package session

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// stopWhenReplaced ends the run if the host removes or replaces a masked file
// in a writable folder. That takes the stand-in's mount away, and there
// Landlock cannot keep the new file closed.
func (r *Run) stopWhenReplaced(m *policy.Mask, path string) error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return maskError(m, fmt.Errorf("watch it: inotify_init1: %w", err))
	}
	events := os.NewFile(uintptr(fd), "inotify")
	r.onClose(func() { events.Close() })
	if _, err := unix.InotifyAddWatch(fd, filepath.Dir(path), unix.IN_DELETE|unix.IN_MOVE); err != nil {
		return maskError(m, fmt.Errorf("watch it: inotify_add_watch: %w", err))
	}
	before, err := os.Lstat(path)
	if err != nil {
		return maskError(m, err)
	}
	replaced := func(batch []byte) bool {
		now, err := os.Lstat(path) // for events that were lost to a full queue
		return err != nil || !os.SameFile(before, now) || namesFile(batch, filepath.Base(path))
	}
	var watching sync.WaitGroup
	r.onClose(func() { events.Close(); watching.Wait() })
	watching.Go(func() {
		batch := make([]byte, 4096)
		for n, err := events.Read(batch); err == nil; n, err = events.Read(batch) {
			if <-r.started; r.process != nil && replaced(batch[:n]) {
				_ = r.process.Kill() // fails only if it has ended
				r.noticeAbout(m, "stopped the command, since this masked file was replaced from outside")
				return
			}
		}
	})
	return nil
}

func namesFile(batch []byte, name string) bool {
	for len(batch) >= unix.SizeofInotifyEvent {
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(batch[unix.SizeofInotifyEvent-4:]))
		if string(bytes.TrimRight(batch[unix.SizeofInotifyEvent:end], "\x00")) == name {
			return true
		}
		batch = batch[end:]
	}
	return false
}
