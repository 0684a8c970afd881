//go:build darwin || linux

package macos

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// launch starts sandbox-exec, and lets the launcher go on once the kernel has
// confirmed that it is inside.
func (p *process) launch(given []*os.File, r request) error {
	// On one socket sandbox-exec complains, and on the other the launcher talks.
	complaints, stderr, err := socketPair()
	if err != nil {
		return err
	}
	defer complaints.Close()
	control, theirs, err := socketPair()
	if err != nil {
		stderr.Close()
		return err
	}
	defer control.Close()

	files := slices.Concat(given, make([]*os.File, max(0, 3-len(given))))
	for _, f := range files {
		r.Open = append(r.Open, f != nil)
	}
	r.Stderr, files = len(files), append(files, files[2])
	files[2] = stderr
	err = p.spawn(append(files, theirs))
	stderr.Close()
	theirs.Close()
	if err != nil {
		return err
	}

	said := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(complaints)
		said <- text
	}()
	if _, err := control.Read(make([]byte, 1)); err != nil {
		p.abort()
		return applyError(string(<-said), p.exit)
	}
	if err := p.admit(control, r); err != nil {
		p.abort()
		return err
	}
	return nil
}

// spawn runs sandbox-exec. The last of files is the launcher's control socket.
func (p *process) spawn(files []*os.File) error {
	// A pipe takes a profile of any size, and keeps it out of the process list.
	source, sink, err := os.Pipe()
	if err != nil {
		return err
	}
	defer source.Close()
	go func() {
		_, _ = io.WriteString(sink, p.profile) // fails only if sandbox-exec has gone, which is reported
		sink.Close()
	}()

	attr := &syscall.SysProcAttr{
		Setsid:  p.job == engine.JobDetached,
		Setpgid: p.job == engine.JobBackground || p.job == engine.JobForeground,
	}
	if p.job == engine.JobForeground {
		tty, err := openTerminal()
		if err != nil {
			return err
		}
		defer tty.Close()
		attr.Foreground, attr.Ctty = true, int(tty.Fd())
	}
	args := []string{p.sys.sandboxExec, "-f", "/dev/fd/" + strconv.Itoa(len(files)), p.self, launcherArg, strconv.Itoa(len(files) - 1)}
	child, err := os.StartProcess(args[0], args, &os.ProcAttr{Dir: "/", Env: []string{}, Files: append(files, source), Sys: attr})
	if err != nil {
		return &engine.UnavailableError{Cause: err.Error()}
	}
	p.follow(child.Pid)
	return child.Release()
}

func (p *process) admit(control *os.File, r request) error {
	if !p.sys.inside(p.pid, p.tag) || p.sys.inside(os.Getpid(), p.tag) {
		return &engine.UnavailableError{
			Cause: "macOS does not confirm that the profile is in force",
			Fix:   "run deadbolt outside any other sandbox",
		}
	}
	if err := p.watcher.awaitReady(); err != nil {
		return err
	}
	p.log.awaitReady()
	if err := gob.NewEncoder(control).Encode(r); err != nil {
		return fmt.Errorf("hand over the command: %w", err)
	}
	var failed failure
	switch err := gob.NewDecoder(control).Decode(&failed); {
	case errors.Is(err, io.EOF):
		return nil // exec has closed the socket
	case err != nil:
		return fmt.Errorf("start the command: %w", err)
	}
	return failed.asError(r.Args[0])
}

func (failed failure) asError(program string) error {
	switch {
	case failed.Setup != "":
		return errors.New(report.Escape(failed.Setup))
	case failed.Errno == unix.ENOENT:
		return &engine.ExecError{Name: program, Cause: "command not found", NotFound: true}
	case failed.Errno == unix.EPERM:
		return &engine.ExecError{Name: program, Cause: "operation not permitted (macOS runs no setuid program in a sandbox)"}
	}
	return &engine.ExecError{Name: program, Cause: failed.Errno.Error()}
}

// applyError explains why sandbox-exec did not reach the launcher.
func applyError(said string, exit engine.Exit) error {
	said = report.Escape(strings.TrimSpace(said))
	switch {
	case strings.Contains(said, "sandbox_apply"):
		return &engine.UnavailableError{
			Cause: "deadbolt is running inside another sandbox, and macOS cannot nest them (" + said + ")",
			Fix:   "turn off the outer one for deadbolt; under Claude Code, start it with `deadbolt claude`",
		}
	case strings.Contains(said, "exceeds maximum"):
		return &engine.UnavailableError{
			Cause: "the rules are too many for Seatbelt (" + said + ")",
			Fix:   "replace long lists of paths by their folder or a pattern",
		}
	case said != "":
		return &engine.UnavailableError{Cause: said}
	case exit.Signal != 0:
		return &engine.UnavailableError{Cause: "sandbox-exec ended by signal: " + exit.Signal.String()}
	}
	return &engine.UnavailableError{Cause: fmt.Sprintf("sandbox-exec exited with status %d", exit.Code)}
}

func socketPair() (ours, theirs *os.File, err error) {
	// macOS has no SOCK_CLOEXEC.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

func openTerminal() (*os.File, error) { return os.OpenFile("/dev/tty", os.O_RDWR|unix.O_NOCTTY, 0) }
