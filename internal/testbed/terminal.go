package testbed

import (
	"bytes"
	"os"
	"os/exec"
	"syscall"

	"github.com/creack/pty"
)

// Terminal is a command on a pseudo-terminal of 80 columns by 24 rows, with the
// test as the user.
type Terminal struct {
	*Process
	Screen *Output // without carriage returns
	Master *os.File
}

// Terminal starts cmd as the leader of a session on a new terminal, which also
// becomes each standard stream that cmd has not set.
func (b *Bed) Terminal(cmd *exec.Cmd) *Terminal {
	b.t.Helper()
	master, tty, err := pty.Open()
	Must(b.t, err)
	defer tty.Close()
	b.t.Cleanup(func() { master.Close() })
	term := &Terminal{Screen: newOutput(b.t), Master: master}
	Must(b.t, pty.Setsize(master, &pty.Winsize{Cols: 80, Rows: 24}))

	controlling := -1
	if cmd.Stderr == nil {
		cmd.Stderr, controlling = tty, 2
	}
	if cmd.Stdout == nil {
		cmd.Stdout, controlling = tty, 1
	}
	if cmd.Stdin == nil {
		cmd.Stdin, controlling = tty, 0
	}
	if controlling < 0 {
		controlling = 3 + len(cmd.ExtraFiles)
		cmd.ExtraFiles = append(cmd.ExtraFiles, tty)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: controlling}
	term.Process = b.Start(cmd)
	go term.watch()
	return term
}

func (t *Terminal) watch() {
	defer t.Screen.end()
	buf := make([]byte, 32<<10)
	for {
		n, err := t.Master.Read(buf)
		_, _ = t.Screen.Write(bytes.ReplaceAll(buf[:n], []byte("\r"), nil))
		if err != nil {
			return
		}
	}
}

// Expect is Screen.Expect. What is typed is echoed, so wait for text that the
// command computes.
func (t *Terminal) Expect(pattern string) []string {
	t.t.Helper()
	return t.Screen.Expect(pattern)
}

// Type sends keys, such as "y\n", or "\x03" for Ctrl-C.
func (t *Terminal) Type(keys string) {
	t.t.Helper()
	_, err := t.Master.WriteString(keys)
	Must(t.t, err)
}

// Resize changes the size of the window.
func (t *Terminal) Resize(cols, rows uint16) {
	t.t.Helper()
	Must(t.t, pty.Setsize(t.Master, &pty.Winsize{Cols: cols, Rows: rows}))
}

// Wait returns when the command has ended and nothing holds the terminal. The
// Result has the screen after Stdout.
func (t *Terminal) Wait() Result {
	r := t.Process.Wait()
	_, _ = t.Screen.expect(`\z.`) // matches nothing, so it waits for the end
	r.Stdout += t.Screen.String()
	return r
}
