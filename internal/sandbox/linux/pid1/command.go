//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1/notify"
)

// startCommand restricts one thread and starts the command from it, which saves
// an exec. The thread ends with its goroutine, since it is never unlocked.
func (s *sandbox) startCommand() (pid int, err error) {
	command := s.plan.Command
	if err := unix.Chdir(command.Dir); err != nil {
		return 0, fmt.Errorf("enter %s: %w", command.Dir, err)
	}
	attr := &syscall.ProcAttr{Env: command.Env, Sys: &syscall.SysProcAttr{Setpgid: command.Job != engine.JobShared}}
	if _, err := s.restrictions(); err != nil {
		return 0, err
	}
	if attr.Files, err = s.commandFiles(); err != nil {
		return 0, err
	}
	if command.Job == engine.JobForeground {
		if attr.Sys.Ctty, err = openTerminal(); err != nil {
			return 0, err
		}
		defer unix.Close(attr.Sys.Ctty)
		attr.Sys.Foreground = true
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if err = s.restrictThread(); err == nil && len(command.Args) > 0 {
			pid, err = execute(command.Args, attr)
		}
	}()
	<-done
	for _, fd := range s.files {
		unix.Close(fd) // or a reader would never see the end
	}
	return pid, err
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
	if r.filter, err = seccomp.Compile(append(refusals(s.plan), s.intercept(r.server)...)); err != nil || s.plan.ABI == 0 {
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
func execute(args []string, attr *syscall.ProcAttr) (int, error) {
	name := args[0]
	err := error(unix.ENOENT)
	for _, path := range candidates(name, attr.Env) {
		if statErr := unix.Access(path, unix.F_OK); statErr != nil {
			if path == name {
				err = statErr
			}
			continue
		}
		var pid int
		if pid, err = syscall.ForkExec(path, args, attr); errors.Is(err, unix.ENOEXEC) {
			pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", path}, args[1:]...), attr)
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
