//go:build linux

package pid1

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/threads"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// starter is the restricted thread from which commands are started, which saves
// them an exec. They all inherit its one Landlock domain and its one filter, so
// that each can signal and trace what the others have left.
type starter struct {
	work     chan func()
	ownUmask bool // it shares no umask with the guard's threads
	umask    int  // as init inherited it
}

// onStarter runs f on the starter, which the first call restricts. If that fails
// the sandbox ends.
func (s *sandbox) onStarter(f func()) {
	done := make(chan struct{})
	if s.starter.work == nil {
		s.starter.work = make(chan func(), 1)
		go func() {
			runtime.LockOSThread() // for good, so that the thread ends with the goroutine
			if err := s.restrictThread(); err != nil {
				s.fail(err)
			}
			for f := range s.starter.work {
				f()
			}
		}()
	}
	s.starter.work <- func() {
		defer close(done)
		f()
	}
	if !s.plan.Lasting {
		close(s.starter.work)
	}
	<-done
}

// start starts a command's process, and closes the descriptors that it has passed on.
func (s *sandbox) start(c *command, e *protocol.Exec) (err error) {
	defer func() { closeAll(c.files) }() // or a reader would never see the end
	if err := unix.Access(e.Dir+"/.", unix.X_OK); err != nil {
		return fmt.Errorf("enter %s: %w", e.Dir, err)
	}
	attr := &syscall.ProcAttr{Dir: e.Dir, Env: e.Env, Sys: &syscall.SysProcAttr{
		Setsid: s.plan.Lasting, Setpgid: !s.plan.Lasting && s.plan.Job != engine.JobShared,
	}}
	if _, err := s.restrictions(); err != nil {
		return err
	}
	if attr.Files, err = s.commandFiles(c); err != nil {
		return err
	}
	if e.Terminal != nil {
		if err := s.attachTerminal(c, e.Terminal, attr); err != nil {
			return fmt.Errorf("make a terminal: %w", err)
		}
	}
	if s.plan.Job == engine.JobForeground {
		if attr.Sys.Ctty, err = openTerminal(); err != nil {
			return err
		}
		defer unix.Close(attr.Sys.Ctty)
		attr.Sys.Foreground = true
	}
	if s.plan.Lasting {
		runAll(s.begin)
		restore, err := tagChildren(c.ID)
		if err != nil {
			return err
		}
		defer restore()
	}
	cgroup := 0
	if c.cgroup != nil {
		cgroup, attr.Files = len(attr.Files), append(attr.Files, c.cgroup.Fd())
	}
	s.onStarter(func() {
		if len(e.Args) > 0 {
			c.pid, err = execute(s.throughLeader(e, cgroup), attr, syscall.ForkExec)
		}
	})
	return err
}

func openTerminal() (int, error) {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return fd, os.NewSyscallError("open /dev/tty", err)
}

// restrictions is what confines the command, ready to be put on a thread.
type restrictions struct {
	server *notify.Server
	filter seccomp.Program
	rights *rules // nil without Landlock
}

func (s *sandbox) prepareRestrictions() (r restrictions, err error) {
	r.server = new(notify.Server)
	if r.filter, err = seccomp.Compile(slices.Concat(s.namespaceReports(r.server), refusals(s.plan), s.intercept(r.server))); err != nil || s.plan.ABI == 0 {
		return r, err
	}
	r.rights, err = s.siblingRules()
	return r, err
}

func (s *sandbox) restrictThread() error {
	r, err := s.restrictions()
	if err != nil {
		return err
	}
	s.starter.ownUmask = s.plan.Lasting && unix.Unshare(unix.CLONE_FS) == nil // a container may forbid it
	s.starter.umask = unix.Umask(0o077)
	unix.Umask(s.starter.umask)
	threads.DropSlack()
	// bwrap is started with signals blocked, which the command would inherit.
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		return os.NewSyscallError("sigprocmask", err)
	}
	if err := s.restrictCommand(r.rights); err != nil {
		return err
	}
	if err := dropPrivileges(0); err != nil {
		return err
	}
	if !s.actsForCommand() {
		return r.filter.Install()
	}
	listener, err := r.filter.Listen()
	if err == nil {
		r.server.Start(listener, s.fail)
	}
	return err
}

// execute finds and starts a program as execvp(3) does.
func execute(args []string, attr *syscall.ProcAttr, run func(string, []string, *syscall.ProcAttr) (int, error)) (int, error) {
	name := args[0]
	err := error(unix.ENOENT)
	for _, path := range candidates(name, attr.Env) {
		found := path
		if path != "" && path[0] != '/' {
			found = cmp.Or(attr.Dir, ".") + "/" + path
		}
		if statErr := unix.Access(found, unix.F_OK); statErr != nil {
			if path == name {
				err = statErr
			}
			continue
		}
		var pid int
		if pid, err = run(path, args, attr); errors.Is(err, unix.ENOEXEC) {
			pid, err = run("/bin/sh", append([]string{"sh", path}, args[1:]...), attr)
		}
		if err == nil {
			return pid, nil
		} else if errors.Is(err, unix.ENOENT) {
			return 0, &engine.ExecError{Name: path, Cause: "its interpreter was not found", NotFound: true}
		} else if !errors.Is(err, unix.EACCES) {
			break
		}
	}
	if errors.Is(err, unix.ENOENT) {
		return 0, &engine.ExecError{Name: name, Cause: "command not found", NotFound: true}
	}
	return 0, &engine.ExecError{Name: name, Cause: err.Error()}
}

func candidates(name string, env []string) []string {
	if name == "" || strings.Contains(name, "/") {
		return []string{name}
	}
	search := "/usr/local/bin:/usr/bin:/bin"
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	var paths []string
	for dir := range strings.SplitSeq(search, ":") {
		if dir == "" {
			dir = "."
		}
		paths = append(paths, dir+"/"+name)
	}
	return paths
}
