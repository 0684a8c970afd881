//go:build linux || darwin

package terminal

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// ErrNobody means that there is no terminal, or that another job has it.
var ErrNobody = errors.New("there is no terminal to ask on")

// legible undoes what the command may have sent to make a question invisible: an
// unfinished control string, held-back drawing, concealed text, another
// character set, and no line wrap. Then it clears the screen below.
const legible = "\x18\x1b\\" + "\x1b[?2026l" + "\x1b[0m" + "\x0f\x1b(B" + "\x1b[?7h" + "\r\n\x1b[J"

// Ask shows a question and returns the line that the user types, trimmed and in
// lower case. Input typed before the question does not count. p, if not nil, is
// a sandbox on this terminal, which is frozen meanwhile.
func (t *Terminal) Ask(ctx context.Context, p engine.Process, question string) (answer string, err error) {
	if t == nil {
		return "", ErrNobody
	}
	t.asking.Lock()
	defer t.asking.Unlock()
	ours := func(group int) bool { return group == unix.Getpgrp() || p != nil && p.Owns(group) }
	if !ours(t.foreground()) {
		return "", ErrNobody
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t.mu.Lock()
	t.withdraw = cancel
	t.mu.Unlock()

	if p != nil {
		thaw, frozen := p.Freeze()
		if frozen != nil {
			return "", fmt.Errorf("pause the command for a question: %w", frozen)
		}
		defer func() {
			if thawed := thaw(); thawed != nil {
				answer, err = "", thawed
			}
		}()
		question = legible + question
	}
	if group := t.foreground(); group != unix.Getpgrp() {
		if err := t.setForeground(unix.Getpgrp()); err != nil {
			return "", fmt.Errorf("take the terminal for a question: %w", err)
		}
		defer func() { _ = t.setForeground(group) }() // fails if that group has gone
	}
	return t.converse(ctx, question)
}

// interrupt withdraws the open question, as when the user presses Ctrl-C.
func (t *Terminal) interrupt() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.withdraw != nil {
		t.withdraw()
	}
}

func (t *Terminal) converse(ctx context.Context, question string) (string, error) {
	saved, err := unix.IoctlGetTermios(t.fd, getModes)
	if err != nil {
		return "", fmt.Errorf("read the terminal's modes: %w", err)
	}
	defer func() { _ = unix.IoctlSetTermios(t.fd, setModes, saved) }() // fails if the terminal has gone
	if err := errors.Join(unix.IoctlSetTermios(t.fd, setModes, lineModes(*saved)), resetQueues(t.fd)); err != nil {
		return "", fmt.Errorf("set the terminal's modes: %w", err)
	}
	if err := t.write(ctx, question); err != nil {
		return "", err
	}
	line := make([]byte, 4096)
	n, err := t.when(ctx, readable, func() (int, error) { return unix.Read(t.fd, line) })
	if err != nil || n == 0 || line[n-1] != '\n' {
		return "", errors.Join(err, t.write(context.WithoutCancel(ctx), "\n"))
	}
	return strings.ToLower(strings.TrimSpace(string(line[:n]))), nil
}

// lineModes returns ordinary line editing. The command chose the present modes,
// and with its own erase and end-of-line characters it could turn a reply that
// it had asked of the terminal into a yes.
func lineModes(m unix.Termios) *unix.Termios {
	m.Iflag = m.Iflag&unix.IUTF8 | unix.ICRNL
	m.Oflag = unix.OPOST | unix.ONLCR
	m.Lflag = unix.ICANON | unix.ISIG | unix.ECHO | unix.ECHOE | unix.ECHOK | unix.ECHOCTL
	const backspace, del = 8, 127
	erase := m.Cc[unix.VERASE]
	if erase != backspace {
		erase = del
	}
	for i := range m.Cc {
		m.Cc[i] = disabledKey
	}
	const control = 0x1f
	m.Cc[unix.VERASE], m.Cc[unix.VKILL], m.Cc[unix.VINTR], m.Cc[unix.VEOF] = erase, 'U'&control, 'C'&control, 'D'&control
	return &m
}

func (t *Terminal) write(ctx context.Context, text string) error {
	for rest := []byte(text); len(rest) > 0; {
		n, err := t.when(ctx, writable, func() (int, error) { return unix.Write(t.fd, rest) })
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

// pollEvery is how soon a wait for the terminal notices that it is no longer wanted.
const pollEvery = 50 * time.Millisecond

type readiness bool

const readable, writable readiness = true, false

// when calls do once the terminal is ready for it. It uses select(2), the only
// such call that works with /dev/tty on macOS.
func (t *Terminal) when(ctx context.Context, ready readiness, do func() (int, error)) (int, error) {
	if t.fd < 0 || t.fd >= unix.FD_SETSIZE {
		return 0, ErrNobody
	}
	for ctx.Err() == nil {
		n, err := do()
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			return n, err
		}
		var read, write unix.FdSet
		if ready == readable {
			read.Set(t.fd)
		} else {
			write.Set(t.fd)
		}
		if _, err := unix.Select(t.fd+1, &read, &write, nil, new(unix.NsecToTimeval(int64(pollEvery)))); err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
	}
	return 0, ctx.Err()
}
