//go:build linux || darwin

package session

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/threads"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/greeting"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// A named session's owner is this program, started again by its first command. It is
// started by a child that exits at once, because an agent that cancels a command
// kills all its descendants.
const (
	detachFlag = "--deadbolt-session-detach"
	ownerFlag  = "--deadbolt-session-owner"

	keyFD, listenerFD = 3, 4
)

func init() {
	if len(os.Args) != 4 || os.Args[1] != detachFlag && os.Args[1] != ownerFlag {
		return
	}
	files := []*os.File{os.NewFile(keyFD, "key"), os.NewFile(listenerFD, "listener")}
	role := own
	if os.Args[1] == detachFlag {
		role = detach
	}
	if err := role(os.Args[2], os.Args[3], files); err != nil {
		fmt.Fprint(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// startOwner returns when the session's socket exists and will be served.
func (a address) startOwner() error {
	if _, err := idleTime(a.dirs); err != nil {
		return err
	}
	unlock, err := a.folder.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	if conn, err := remote.Dial(a.path(greeting.SocketSuffix)); err == nil {
		return conn.Close() // another command was first
	}
	p, err := a.claim(lease.Sole) // waits for an owner that is ending
	if err != nil {
		return err
	}
	defer p.key.Close() // the owner has the lease through its own copy
	defer p.listener.Close()
	listener, err := p.listener.File()
	if err != nil {
		return err
	}
	defer listener.Close()
	cmd, err := again(detachFlag, a.dirs.Project, a.name, []*os.File{p.key.File, listener})
	if err != nil {
		return err
	}
	var complaint bytes.Buffer
	cmd.Env, cmd.Stderr = a.dirs.Env, &complaint
	if err := cmd.Run(); err != nil {
		reason, _, _ := bytes.Cut(complaint.Bytes(), []byte("\n"))
		return fmt.Errorf("%s (%w)", reason, err)
	}
	return nil
}

func again(flag, dir, name string, files []*os.File) (*exec.Cmd, error) {
	path, err := greeting.Self()
	return &exec.Cmd{
		Path: path, Args: []string{"deadbolt-session", flag, dir, name}, Dir: "/",
		ExtraFiles: files, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}, err
}

func detach(dir, name string, files []*os.File) error {
	// Whoever reads a pipe that the first command inherited would wait for the session's end.
	inherited, err := os.ReadDir("/dev/fd")
	if err != nil {
		return err
	}
	for _, e := range inherited {
		if fd, err := strconv.Atoi(e.Name()); err == nil && fd > listenerFD {
			syscall.CloseOnExec(fd)
		}
	}
	cmd, err := again(ownerFlag, dir, name, files)
	if err != nil {
		return err
	}
	// The owner closes its standard error when it is ready, or says there why it is not.
	report, err := cmd.StderrPipe()
	if err == nil {
		threads.WithSlack(func() { err = cmd.Start() })
	}
	if err != nil {
		return err
	}
	complaint, err := io.ReadAll(report)
	if len(complaint) > 0 {
		return errors.New(string(complaint))
	}
	return err
}

// own is the whole life of a named session's owner.
func own(dir, name string, files []*os.File) error {
	const running, blocked = 4, 16 // a command may use up the user's processes
	if err := threads.Reserve(running, blocked); err != nil {
		return err
	}
	debug.SetGCPercent(300) // each command leaves about as much garbage as the whole heap holds
	dirs, err := project.Find(dir, os.Environ())
	if err != nil {
		return err
	}
	a, err := locate(dirs, name)
	if err != nil {
		return err
	}
	idle, err := idleTime(dirs)
	if err != nil {
		return err
	}
	p, err := a.inherit(files)
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // caught, it turns a failed write into an error
	if err := dup2(syscall.Stdout, syscall.Stderr); err != nil {
		return err
	}
	o := newOwner(a, "")
	o.Changed = o.changed
	if dead, _ := a.readRecord(); len(dead.Background) > 0 { // a damaged record loses only this notice
		o.Tell("this session had died, and with it what " + engine.Quoted(dead.Background) + " had left running; this is a new one")
		o.recorded = dead.Background
	}
	o.serve(p)
	defer o.Close()
	o.watch(idle, signals)
	return nil
}

func (a address) inherit(files []*os.File) (post, error) {
	defer remote.CloseAll(files)
	l, err := net.FileListener(files[1])
	if err != nil {
		return post{}, err
	}
	listener, isUnix := l.(*net.UnixListener)
	if !isUnix {
		return post{}, errors.New("it was not given its socket")
	}
	fd, err := syscall.Dup(keyFD) // for a file that knows its name
	if err != nil {
		return post{}, os.NewSyscallError("dup", err)
	}
	syscall.CloseOnExec(fd)
	return post{lease.Lease{File: os.NewFile(uintptr(fd), a.path(greeting.KeySuffix))}, listener}, nil
}

func idleTime(dirs project.Dirs) (time.Duration, error) {
	text := dirs.Getenv(IdleVariable)
	if text == "" {
		return DefaultIdle, nil
	}
	idle, err := time.ParseDuration(text)
	if err != nil || idle < time.Second {
		return 0, fmt.Errorf("%s is %q: give a time of at least a second, such as 90s or 2h", IdleVariable, text)
	}
	return idle, nil
}

// changed notes that the session is in use, and keeps its record.
func (o *Owner) changed() {
	o.mu.Lock()
	o.lastUsed = time.Now()
	o.mu.Unlock()
	o.recording.Lock()
	defer o.recording.Unlock()
	if _, background := o.Busy(); !slices.Equal(background, o.recorded) {
		_ = o.writeRecord(background) // without it, only the notice after a death is lost
		o.recorded = background
	}
}

// watch returns when the session is to end.
func (o *Owner) watch(idle time.Duration, signals <-chan os.Signal) {
	check := time.NewTicker(time.Second)
	defer check.Stop()
	for {
		select {
		case <-signals:
			return
		case <-o.ended:
			return
		case <-check.C:
		}
		_, err := os.Lstat(o.path(greeting.SocketSuffix))
		if unreachable := errors.Is(err, os.ErrNotExist); unreachable || o.endIfIdle(idle) {
			return
		}
	}
}

func (o *Owner) endIfIdle(idle time.Duration) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if busy, _ := o.Busy(); !busy && o.callers == 0 && time.Since(o.lastUsed) >= idle {
		o.ending = true
	}
	return o.ending
}
