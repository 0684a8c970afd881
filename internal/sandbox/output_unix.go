//go:build linux || darwin

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

const sigContinue = syscall.SIGCONT

// outputs copies what a command in a session writes. Were it given its caller's own
// descriptors, a daemon would hold them: the caller would wait for the end of a pipe
// for good, or close it and so kill the daemon with SIGPIPE.
type outputs struct {
	unused []*os.File // closed once the command has started

	mu     sync.Mutex
	relays []*relay
}

// attach puts pipes, or the terminal, in the place of the command's outputs.
func (o *outputs) attach(c *engine.Command, t *Terminal) error {
	given := c.Files
	c.Files = slices.Clone(given)
	if t != nil {
		if err := o.attachTerminal(c, t); err != nil {
			return fmt.Errorf("connect the command's terminal: %w", err)
		}
	}
	for number, f := range c.Files {
		var err error
		switch {
		case f == nil || isNull(f):
		case number == unix.Stderr && sameFile(f, given[unix.Stdout]):
			c.Files[number] = c.Files[unix.Stdout] // one pipe keeps the two in order
		case number == unix.Stdout || number == unix.Stderr:
			c.Files[number], err = o.pipeTo(f)
		case terminal.IsTerminal(f): // a daemon could go on reading what the user types
			c.Files[number], err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
			o.unused = append(o.unused, c.Files[number])
		}
		if err != nil {
			return fmt.Errorf("connect the command's descriptor %d: %w", number, err)
		}
	}
	return nil
}

func (o *outputs) attachTerminal(c *engine.Command, t *Terminal) error {
	to, err := duplicate(c.Files[t.Descriptors[0]])
	if err != nil {
		return err
	}
	o.unused = append(o.unused, to)
	for _, number := range t.Descriptors {
		c.Files[number] = nil
	}
	c.Terminal = &t.Terminal
	c.OnTerminal = func(master *os.File) {
		if own, err := duplicate(master); err == nil { // without it nothing can be typed
			t.OnOpen(own)
		}
		if err := o.copy(master, to); err != nil {
			c.Notice("cannot show the command's output: " + err.Error())
		}
	}
	return nil
}

func (o *outputs) pipeTo(to *os.File) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	o.unused = append(o.unused, w)
	return w, o.copy(r, to)
}

// copy starts a relay, which closes from.
func (o *outputs) copy(from, to *os.File) error {
	own, err := duplicate(to)
	if err != nil {
		from.Close()
		return err
	}
	r := &relay{from: from, to: own, caughtUp: make(chan struct{})}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.relays = append(o.relays, r)
	go r.run()
	return nil
}

func (o *outputs) started() {
	for _, f := range o.unused {
		f.Close()
	}
}

// finish is called when the command's own process has ended. It returns when all
// that was written until then has been passed on, or soon after hurry is closed.
func (o *outputs) finish(gone, hurry <-chan struct{}) {
	const toFinish = 100 * time.Millisecond // for the likes of the tee in `make > >(tee log)`
	o.mu.Lock()
	defer o.mu.Unlock()
	cutOff := time.Now().Add(toFinish)
	select {
	case <-gone:
		cutOff = time.Now()
	default:
	}
	for _, r := range o.relays {
		_ = r.from.SetReadDeadline(cutOff) // fails if it has been read to its end
	}
	for _, r := range o.relays {
		terminal.AwaitReader(r.caughtUp, hurry)
	}
}

// relay copies one output.
type relay struct {
	from, to *os.File
	caughtUp chan struct{} // closed when the caller has had all that is meant for it
}

const bufferSize = 64 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

func (r *relay) run() {
	defer r.from.Close()
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	heldOpen := errors.Is(r.copy(buffer[:]), os.ErrDeadlineExceeded) && r.drain(buffer[:])
	// A file keeps what a daemon writes later, as it would natively. Elsewhere that is dropped.
	if heldOpen && isRegular(r.to) {
		close(r.caughtUp)
		_ = r.copy(buffer[:]) // the rest is dropped below
		r.to.Close()
	} else {
		r.to.Close()
		close(r.caughtUp)
	}
	for err := error(nil); heldOpen && err == nil; {
		_, err = r.from.Read(buffer[:])
	}
}

// copy returns the error that ended it. After a failed write the command gets SIGPIPE.
func (r *relay) copy(buffer []byte) error {
	for {
		n, err := r.from.Read(buffer)
		if err == nil {
			_, err = r.to.Write(buffer[:n])
		}
		if err != nil {
			return err
		}
	}
}

// drain copies what is waiting, and reports whether there may be more later.
func (r *relay) drain(buffer []byte) bool {
	const largestPipe = 1 << 20
	_ = r.from.SetReadDeadline(time.Time{}) // it has just had one
	for copied := 0; copied < largestPipe; {
		var n int
		err := control(r.from, func(fd int) (err error) {
			n, err = unix.Read(fd, buffer)
			return err
		})
		if n <= 0 {
			return errors.Is(err, unix.EAGAIN)
		}
		if _, err := r.to.Write(buffer[:n]); err != nil {
			break
		}
		copied += n
	}
	return true
}

// control stands in for File.Fd, which would make the file block for all who share it.
func control(f *os.File, use func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = use(int(fd)) })
	return errors.Join(err, failure)
}

func duplicate(f *os.File) (own *os.File, err error) {
	err = control(f, func(fd int) error {
		fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, unix.Stderr+1)
		if err == nil {
			own = os.NewFile(uintptr(fd), f.Name())
		}
		return os.NewSyscallError("dup", err)
	})
	return own, err
}

func isRegular(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}

func isNull(f *os.File) bool {
	info, err := f.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return false
	}
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(info, null)
}

func sameFile(a, b *os.File) bool {
	first, firstErr := a.Stat()
	second, secondErr := b.Stat()
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
