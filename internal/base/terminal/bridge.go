//go:build linux || darwin

package terminal

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Bridge lets this process stand in for a command that is not its child. It passes
// on signals, and joins the user's terminal to the command's pseudo-terminal.
type Bridge struct {
	Wanted PseudoTerminal

	terminal *Terminal
	signals  chan os.Signal
	stops    chan struct{}
	open     context.Context
	close    context.CancelFunc
	working  sync.WaitGroup

	output, outputEnd *os.File // a pipe from the pseudo-terminal
	master            atomic.Pointer[os.File]

	// A question holds both, so that the command can neither draw nor read.
	drawing, typing sync.Mutex
	saved           atomic.Pointer[term.State] // while the terminal is raw
}

// PseudoTerminal describes the one that a command needs.
type PseudoTerminal struct {
	Descriptors   []int // none if it needs none
	Rows, Columns uint16
	Cooked        bool // the user's terminal echoes and ends lines, so this one must not
}

// NewBridge starts collecting signals, which wait until Follow. Among the first three
// files, it replaces each terminal by where the pseudo-terminal's output is to go.
func NewBridge(files []*os.File) (_ *Bridge, err error) {
	b := &Bridge{terminal: Open(), signals: make(chan os.Signal, 16), stops: make(chan struct{}, 1)}
	b.open, b.close = context.WithCancel(context.Background())
	// Each call costs a switch between threads. A signal that comes before them ends
	// this process, and so the command.
	go catch(b.signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2)
	for number, f := range files[:min(3, len(files))] {
		if b.terminal != nil && IsTerminal(f) {
			b.Wanted.Descriptors = append(b.Wanted.Descriptors, number)
		}
	}
	if b.Wanted.Descriptors == nil {
		return b, nil
	}
	if b.output, b.outputEnd, err = os.Pipe(); err != nil {
		b.Close()
		return nil, err
	}
	b.Wanted.Cooked = !IsTerminal(files[0]) || !IsTerminal(files[1]) // the rest of a pipeline uses it too
	for _, number := range b.Wanted.Descriptors {
		files[number] = b.outputEnd
	}
	size := b.size()
	b.Wanted.Rows, b.Wanted.Columns = size.Row, size.Col
	catch(b.signals, unix.SIGCONT, unix.SIGWINCH)
	b.working.Go(b.draw)
	return b, nil
}

// IsTerminal is term.IsTerminal without File.Fd, which would make the file block for
// all who share it.
func IsTerminal(f *os.File) (is bool) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { is = term.IsTerminal(int(fd)) }) // a closed file is none
	}
	return is
}

func (b *Bridge) size() *unix.Winsize {
	size, _ := unix.IoctlGetWinsize(b.terminal.fd, unix.TIOCGWINSZ) // zero means unknown
	return size
}

// Attach takes the master of the pseudo-terminal.
func (b *Bridge) Attach(master *os.File) { b.master.Store(master) }

// Stopped has this process stop, as the command has, so that the shell takes over.
func (b *Bridge) Stopped() {
	select {
	case b.stops <- struct{}{}:
	default:
	}
}

// Follow looks after the command until Close. It ignores the errors of send, which
// mean that the command has ended.
func (b *Bridge) Follow(send func(syscall.Signal) error) {
	if b.master.Load() != nil {
		b.resume()
		b.working.Go(b.passInput)
	}
	b.working.Go(func() {
		for {
			select {
			case sig := <-b.signals:
				if sig == unix.SIGCONT || sig == unix.SIGWINCH {
					b.resume()
					continue
				}
				noteInterrupt()
				b.terminal.interrupt()
				_ = send(sig.(syscall.Signal))
			case <-b.stops:
				b.restore()
				stopAndWait(0, unix.SIGTSTP)
				b.resume()
				_ = send(unix.SIGCONT)
			case <-b.open.Done():
				return
			}
		}
	})
}

// resume takes up the terminal's size, and in the foreground leaves all its keys to the command.
func (b *Bridge) resume() {
	if raw, err := b.master.Load().SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, b.size()) }) // the command may have ended
	}
	if !b.Wanted.Cooked && b.saved.Load() == nil && b.terminal.InForeground() {
		saved, _ := term.MakeRaw(b.terminal.fd) // otherwise it passes whole lines
		b.saved.Store(saved)
	}
}

func (b *Bridge) restore() {
	if saved := b.saved.Swap(nil); saved != nil && b.terminal.InForeground() {
		_ = term.Restore(b.terminal.fd, saved) // fails if the terminal has gone
	}
}

func (b *Bridge) draw() {
	defer b.output.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := b.output.Read(buffer)
		if err != nil {
			return
		}
		b.drawing.Lock()
		err = b.terminal.write(context.Background(), string(buffer[:n]))
		if b.drawing.Unlock(); err != nil {
			return
		}
	}
}

// passInput types for the user.
func (b *Bridge) passInput() {
	master, buffer := b.master.Load(), make([]byte, 4096)
	for {
		n, err := b.terminal.when(b.open, readable, func() (int, error) { return b.readInput(buffer) })
		if err == nil && n == 0 {
			const endOfFile = 'D' & 0x1f
			n, buffer[0] = 1, endOfFile
		}
		if err == nil {
			_, err = master.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

func (b *Bridge) readInput(buffer []byte) (int, error) {
	b.typing.Lock()
	defer b.typing.Unlock()
	modes, err := unix.IoctlGetTermios(b.terminal.fd, getModes)
	if err != nil {
		return 0, err
	}
	if pagerHasIt := b.Wanted.Cooked && modes.Lflag&unix.ICANON == 0; pagerHasIt || !b.terminal.InForeground() {
		time.Sleep(pollEvery) // select would return at once for the keys that are not ours
		return 0, unix.EAGAIN
	}
	return unix.Read(b.terminal.fd, buffer)
}

// CanAsk reports whether there is a terminal.
func (b *Bridge) CanAsk() bool { return b.terminal != nil }

// Ask is Terminal.Ask, with the command cut off from the terminal meanwhile.
func (b *Bridge) Ask(ctx context.Context, question string) (string, error) {
	b.typing.Lock()
	defer b.typing.Unlock()
	b.drawing.Lock()
	defer b.drawing.Unlock()
	return b.terminal.Ask(ctx, nil, legible+question)
}

// Lines returns a writer to w. If that is the terminal, it keeps in order with the
// command's output, and its lines start at the left although the terminal is raw.
func (b *Bridge) Lines(w io.Writer) io.Writer {
	if f, isFile := w.(*os.File); b.output != nil && isFile && IsTerminal(f) {
		return lines{b.outputEnd}
	}
	return Survivable(w)
}

type lines struct{ to io.Writer }

func (l lines) Write(p []byte) (int, error) {
	_, err := l.to.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n")))
	return len(p), err
}

// Close is called once the command has returned. It shows the rest of its output, and
// leaves the terminal as it was.
func (b *Bridge) Close() {
	b.terminal.interrupt()
	b.close()
	b.outputEnd.Close() // like the master, it may be nil
	b.master.Load().Close()
	b.working.Wait()
	b.restore()
	b.terminal.Close()
	go signal.Stop(b.signals) // as dear as catching them, and need not delay the exit
}
