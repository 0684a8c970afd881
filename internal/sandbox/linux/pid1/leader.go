//go:build linux

package pid1

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/wire"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

// The leader is this program between init and a command that needs more than a
// fork can give it. It is confined like the command, and trusted with nothing.
const leaderFlag = "--deadbolt-sandbox-leader"

// duties is what the leader has to do.
type duties struct {
	posix.Attributes
	Terminal bool

	// Cgroup, unless zero, is the descriptor through which to join one. Were the command
	// moved there by another process, it could have forked by then.
	Cgroup int
}

// throughLeader returns the arguments to start. It runs on the starter, whose
// umask it sets.
func (s *sandbox) throughLeader(e *protocol.Exec, cgroup int) []string {
	if !s.plan.Lasting && cgroup == 0 {
		return e.Args
	}
	d := duties{posix.Attributes{Umask: s.starter.umask}, e.Terminal != nil, cgroup}
	if e.Attributes != nil {
		d.Umask, d.Limits = e.Attributes.Umask, slices.DeleteFunc(slices.Clone(e.Attributes.Limits), inherited)
	}
	if s.starter.ownUmask {
		unix.Umask(d.Umask)
	}
	if s.starter.ownUmask && !d.Terminal && len(d.Limits) == 0 && cgroup == 0 {
		return e.Args
	}
	return append([]string{spawn.Self, leaderFlag, hex.EncodeToString(wire.Marshal(d))}, e.Args...)
}

// inherited reports whether a child of init has the limit anyway. Go raises its
// own soft limit on descriptors, so the caller's first one is not known.
func inherited(l posix.Limit) bool {
	var own unix.Rlimit
	if unix.Getrlimit(l.Resource, &own) != nil || own.Max > l.Hard {
		return false
	}
	return own.Cur == l.Soft || l.Resource == unix.RLIMIT_NOFILE
}

// lead does not return.
func lead(encoded string, args []string) {
	b, _ := hex.DecodeString(encoded) // what it cannot decode is malformed below
	d, err := wire.Unmarshal[duties](b)
	if err == nil && len(args) > 0 {
		err = d.run(args)
	}
	fmt.Fprintln(os.Stderr, "deadbolt:", err)
	if e, ok := errors.AsType[*engine.ExecError](err); ok && e.NotFound {
		os.Exit(127)
	}
	os.Exit(126)
}

func (d duties) run(args []string) error {
	if d.Cgroup != 0 {
		unix.CloseOnExec(d.Cgroup)
		if _, err := unix.Write(d.Cgroup, []byte("0")); err != nil {
			return fmt.Errorf("join the command's cgroup: %w", err)
		}
	}
	unix.Umask(d.Umask)
	for _, l := range d.Limits {
		var own syscall.Rlimit
		err := syscall.Getrlimit(l.Resource, &own)
		if hard := min(l.Hard, own.Max); err == nil {
			err = syscall.Setrlimit(l.Resource, &syscall.Rlimit{Cur: min(l.Soft, hard), Max: hard})
		}
		if err != nil {
			return os.NewSyscallError("setrlimit", err)
		}
	}
	if d.Terminal {
		return leadTerminal(args)
	}
	_, err := execute(args, &syscall.ProcAttr{Env: os.Environ()}, func(path string, args []string, attr *syscall.ProcAttr) (int, error) {
		return 0, syscall.Exec(path, args, attr.Env)
	})
	return err
}

// leadTerminal stands where the user's shell would. Were the command itself the
// leader of its terminal's session, Ctrl-Z could not stop it, and its end would
// hang up on the background processes in its group.
func leadTerminal(args []string) error {
	tty, err := openTerminal()
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2)
	attr := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Foreground: true, Ctty: tty}}
	pid, err := execute(args, attr, syscall.ForkExec)
	if err != nil {
		return err
	}
	signal.Ignore(unix.SIGTTOU)
	go func() {
		for sig := range signals {
			_ = unix.Kill(-pid, sig.(syscall.Signal)) // the command may just have ended
		}
	}()
	for {
		var status unix.WaitStatus
		switch _, err := unix.Wait4(pid, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return os.NewSyscallError("wait4", err)
		case status.Stopped():
			_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGSTOP) // init tells the caller, and continues it
			_ = unix.Kill(-pid, unix.SIGCONT)
		default:
			_ = unix.IoctlSetPointerInt(tty, unix.TIOCSPGRP, unix.Getpgrp()) // fails if the terminal has gone
			if status.Signaled() {
				posix.DieOf(status.Signal())
			}
			os.Exit(status.ExitStatus())
		}
	}
}

// attachTerminal gives a command a pseudo-terminal of the sandbox's own. The
// user's must not be passed: a daemon could go on reading it for hours.
func (s *sandbox) attachTerminal(c *command, t *engine.Terminal, attr *syscall.ProcAttr) error {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(master)
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return errno
	}
	c.files = append(c.files, int(slave))
	for _, number := range t.Descriptors {
		attr.Files[number], attr.Sys.Setctty, attr.Sys.Ctty = slave, true, number
	}
	modes, err := unix.IoctlGetTermios(master, unix.TCGETS)
	if err != nil {
		return err
	}
	if modes.Iflag |= unix.IUTF8; t.Cooked {
		modes.Lflag, modes.Oflag = modes.Lflag&^unix.ECHO, modes.Oflag&^unix.OPOST
	}
	err = errors.Join(unix.IoctlSetTermios(master, unix.TCSETS, modes),
		unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &unix.Winsize{Row: t.Rows, Col: t.Columns}))
	if err == nil {
		c.send(protocol.Event{Terminal: true}, master)
	}
	return err
}
