package launch

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// joinTerminal is for an agent that runs a command on a pseudo-terminal, so that the
// model or the user can type into it. A session lends no command its caller's terminal,
// so the command gets one of its own. The two stay joined until part is called.
func joinTerminal(c *sandbox.Command) (part func()) {
	var descriptors []int
	for number, f := range c.Files[:3] {
		if f != nil && terminal.IsTerminal(f) {
			descriptors = append(descriptors, number)
		}
	}
	if len(descriptors) < 3 {
		return func() {}
	}
	k := &keyboard{fd: int(c.Files[0].Fd())}
	size, sizeErr := unix.IoctlGetWinsize(k.fd, unix.TIOCGWINSZ)
	saved, rawErr := term.MakeRaw(k.fd)
	if sizeErr != nil || rawErr != nil { // it has been hung up
		return func() {}
	}
	var typing sync.WaitGroup
	c.Terminal = &sandbox.Terminal{
		Terminal: engine.Terminal{Descriptors: descriptors, Rows: size.Row, Columns: size.Col},
		OnOpen: func(master *os.File) {
			k.master.Store(master)
			typing.Go(func() { k.pass(*size) })
		},
		OnStop: func() {},
	}
	if c.Explain != nil {
		c.Explain = rawLines{c.Explain}
	}
	return func() {
		k.parted.Store(true)
		k.master.Load().Close() // it is nil if the command did not start
		typing.Wait()
		_ = term.Restore(k.fd, saved) // fails if the terminal has gone
	}
}

// keyboard types on the command's terminal what is typed on the agent's.
type keyboard struct {
	fd     int
	master atomic.Pointer[os.File]
	parted atomic.Bool
}

// pass also follows the window's size, whose signal goes to the caller and not here.
func (k *keyboard) pass(size unix.Winsize) {
	const milliseconds = 50
	master, keys := k.master.Load(), make([]byte, 4096)
	for !k.parted.Load() {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(k.fd), Events: unix.POLLIN}}, milliseconds)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		if now, err := unix.IoctlGetWinsize(k.fd, unix.TIOCGWINSZ); err == nil && *now != size {
			size = *now
			resize(master, now)
		}
		if ready <= 0 {
			continue
		}
		n, err := unix.Read(k.fd, keys)
		if n > 0 {
			_, err = master.Write(keys[:n])
		}
		if n == 0 || err != nil && !errors.Is(err, unix.EAGAIN) {
			return
		}
	}
}

func resize(master *os.File, size *unix.Winsize) {
	if raw, err := master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, size) }) // the command may have ended
	}
}

// rawLines starts each line at the left of a terminal that is raw.
type rawLines struct{ to io.Writer }

func (l rawLines) Write(p []byte) (int, error) {
	_, err := l.to.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n")))
	return len(p), err
}
