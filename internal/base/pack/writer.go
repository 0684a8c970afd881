//go:build linux || darwin

package pack

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// Content up to this size is written in one call with its head. Larger content
	// starts on a block, so that a disk that can share blocks need not copy it.
	smallContent = 64 << 10
	block        = 4096

	// Content leaves this much of the disk and of a quota free, or a tenth of a small one.
	diskReserve = 512 << 20
	diskRecheck = 1 << 20 // bytes between two looks, at most
)

// ErrLimit says that a pack has no room for something.
var ErrLimit = errors.New("the history has no room")

var errDisk = errors.New("the disk or your quota is nearly full")

// Unsaved words a loss for the user. Without a path, it is of all changes.
func Unsaved(path string, why error) string {
	line := "undo will not cover this command: "
	if path != "" {
		line = "undo will not be able to restore " + path + ", and perhaps more: "
	}
	switch line += why.Error(); {
	case errors.Is(why, ErrLimit):
		line += "; raise sandbox.undo.maxSizeMB, or empty it with: deadbolt cache clear"
	case errors.Is(why, errNoPack), path == "":
		line += "; XDG_STATE_HOME chooses that folder, and sandbox.undo.enabled switches the history off"
	}
	return line
}

// Writer appends to a pack. It is safe for concurrent use.
type Writer struct {
	file *os.File

	mu       sync.Mutex
	header   Header
	end      int64
	buf      []byte
	gathered []byte // records that end at end, and have yet to be written

	diskEnd, lookAgain int64 // the size that the disk allows, and until when that is believed
	failure            error // why no more records are taken
}

// NewWriter appends to f, which starts with a header. If it does not, every
// Append fails.
func NewWriter(f *os.File) *Writer {
	w := &Writer{file: f}
	if w.header, w.failure = ReadHeader(f); w.failure == nil {
		w.end, w.failure = f.Seek(0, io.SeekEnd)
	}
	return w
}

// Append writes r, and sets its offsets. With a source, it saves r.Size bytes of
// content, or else sets r.Content to NoRoom or Unreadable and returns why in lost.
// Generated content gets less room. After an error, no more records are taken,
// since they could not be understood without this one.
func (w *Writer) Append(r *Record, source io.Reader, generated bool) (lost, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flush(); w.failure != nil {
		return nil, w.failure
	}
	if source != nil {
		if lost = w.room(r.Size, generated); lost == nil {
			r.Content = Saved
			if lost = w.write(r, source); lost == nil {
				return nil, nil
			}
		}
		r.Content = NoRoom
	}
	if w.failure = w.write(r, nil); w.failure != nil {
		w.mark(LostRecords)
	} else if r.Content.Lost() {
		w.mark(LostContent)
	}
	return lost, w.failure
}

// Gather is Append for a record without content that need not be written until Flush.
func (w *Writer) Gather(r *Record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.gathered) > smallContent {
		w.flush()
	}
	if w.failure != nil {
		return
	}
	size, err := w.place(r)
	if w.failure = err; err != nil {
		w.mark(LostRecords)
		return
	}
	at := len(w.gathered)
	w.gathered, w.end = append(w.gathered, make([]byte, size)...), r.End()
	r.head(w.gathered[at:])
}

// Flush writes what has been gathered. The header tells of a failure.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flush()
}

func (w *Writer) flush() {
	if len(w.gathered) == 0 {
		return
	}
	if _, err := w.file.WriteAt(w.gathered, w.end-int64(len(w.gathered))); err != nil {
		w.failure = err // a reader stops at what is not whole
		w.mark(LostRecords)
	}
	w.gathered = w.gathered[:0]
}

// place puts r at the end, without content, and returns its size.
func (w *Writer) place(r *Record) (size int, err error) {
	size = headSize + len(r.Path) + len(r.To)
	if r.At, r.DataAt, r.DataSize = w.end, w.end+int64(size), 0; r.DataAt > w.header.Limit {
		return 0, ErrLimit
	}
	return size, nil
}

// room lets no file take more than half of what is left, so that a few large ones
// cannot crowd out many small ones, and keeps the last eighth for bare records.
func (w *Writer) room(size int64, generated bool) error {
	if w.end+size >= w.lookAgain {
		if header, err := ReadHeader(w.file); err == nil {
			w.header.Limit = header.Limit
		}
		var fs unix.Statfs_t
		w.diskEnd = w.header.Limit
		if unix.Fstatfs(int(w.file.Fd()), &fs) == nil && fs.Blocks > 0 {
			unit := int64(fs.Bsize) //nolint:unconvert,nolintlint // The type differs between systems.
			w.diskEnd = w.end + int64(fs.Bavail)*unit - min(diskReserve, int64(fs.Blocks)*unit/10)
		}
		if quota, used := userQuota(int(w.file.Fd())); quota > 0 {
			w.diskEnd = min(w.diskEnd, w.end+quota-used-min(diskReserve, quota/10))
		}
		// Other packs draw on the same room.
		w.lookAgain = w.end + min(diskRecheck, (w.diskEnd-w.end)/8)
	}
	limit := w.header.Limit - w.header.Limit/8
	if generated {
		limit = w.header.Limit / 2
	}
	switch {
	case size == 0:
	case size > (limit-w.end)/2:
		return ErrLimit
	case w.end+size > w.diskEnd:
		return errDisk
	}
	return nil
}

func (w *Writer) write(r *Record, source io.Reader) error {
	size, err := w.place(r)
	if err != nil {
		return err
	}
	w.buf = slices.Grow(w.buf[:0], size+smallContent)[:size]
	switch {
	case source == nil:
	case r.Size <= smallContent:
		var n int
		n, err = io.ReadFull(source, w.buf[size:size+int(r.Size)])
		w.buf, r.DataSize, err = w.buf[:size+n], int64(n), unlessCut(err)
	default:
		r.DataAt += -r.DataAt & (block - 1)
		if _, err = w.file.Seek(r.DataAt, io.SeekStart); err == nil {
			r.DataSize, err = io.Copy(w.file, io.LimitReader(source, r.Size))
		}
		if r.DataSize == 0 { // it has been emptied meanwhile
			r.DataAt = w.end + int64(size)
		}
	}
	if err == nil {
		r.head(w.buf)
		_, err = w.file.WriteAt(w.buf, r.At)
	}
	if err != nil {
		_ = w.file.Truncate(w.end) // a reader stops at what is not whole
		return err
	}
	w.end = r.End()
	return nil
}

// mark writes over a byte that is there, which a full disk allows.
func (w *Writer) mark(loss Loss) {
	if loss > w.header.Loss {
		w.header.Loss = loss
		_, _ = w.file.WriteAt([]byte{byte(loss)}, lossAt) // the caller says so too
	}
}
