//go:build linux

package notify

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
)

// stopped runs body on a thread whose mkdirat and openat calls go to handler.
func stopped(t *testing.T, handler Handler, body func()) {
	t.Helper()
	var server Server
	var rules []seccomp.Rule
	for _, call := range []uintptr{unix.SYS_MKDIRAT, unix.SYS_OPENAT} {
		rules = append(rules, seccomp.Rule{Call: call, Action: seccomp.Notify})
		server.Handle(call, handler)
	}
	program, err := seccomp.Compile(append(rules, seccomp.Rule{Call: unix.SYS_UNLINKAT, Action: seccomp.Notify}))
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() {
		// Never unlocked, so the filter ends with the thread.
		runtime.LockOSThread()
		listener, err := -1, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if err == nil {
			listener, err = program.Listen()
		}
		if err == nil {
			server.Start(listener, func(err error) { panic(err) })
			body()
		}
		done <- err
	}()
	if err := <-done; errors.Is(err, unix.EBUSY) {
		t.Skip("this process already has a seccomp listener")
	} else if err != nil {
		t.Fatal(err)
	}
}

func TestReplies(t *testing.T) {
	dir := t.TempDir()
	stopped(t, func(c *Call) Reply {
		switch path, err := c.Path(c.Args[1]); {
		case err != nil:
			return Fail(err)
		case path == "refused":
			return Fail(&os.PathError{Err: unix.EDOM})
		case path == "value":
			return Return(int64(c.Int(0)) * -2)
		case path == "file":
			fd, _ := unix.Open(dir, unix.O_RDONLY, 0)
			return Later(func(*Call) Reply { return File(fd, true) })
		}
		return Continue()
	}, func() {
		for path, want := range map[string]error{
			"refused": unix.EDOM, dir + "/made": nil, strings.Repeat("x", unix.PathMax): unix.ENAMETOOLONG,
		} {
			if err := unix.Mkdir(path, 0o700); !errors.Is(err, want) {
				t.Errorf("mkdir %.20s: %v, want %v", path, err, want)
			}
		}
		if got, _ := unix.Open("value", 0, 0); got != 200 {
			t.Errorf("value: got %d", got)
		}
		fd, _ := unix.Open("file", 0, 0)
		defer unix.Close(fd)
		if flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); flags != unix.FD_CLOEXEC || unix.Faccessat(fd, "made", 0, 0) != nil {
			t.Errorf("descriptor %d with flags %d is not the folder", fd, flags)
		}
		if err := unix.Unlink(dir); !errors.Is(err, unix.ENOSYS) {
			t.Errorf("a call without a handler: %v", err)
		}
	})
}

func TestLookingIntoTheCaller(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	folder, err := os.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer folder.Close()
	defer unix.Umask(unix.Umask(0o027))
	stopped(t, func(c *Call) Reply {
		if mask, err := c.Umask(); mask != 0o027 {
			t.Errorf("umask %o, %v", mask, err)
		}
		if pid, err := c.PID(); pid != os.Getpid() {
			t.Errorf("pid %d, %v", pid, err)
		}
		if _, err := c.Path(8); !errors.Is(err, unix.EFAULT) {
			t.Errorf("a bad address: %v", err)
		}
		fd, err := c.Locate(c.Int(0))
		if err != nil {
			return Fail(err)
		}
		defer unix.Close(fd)
		return Fail(unix.Mkdirat(fd, "for-you", 0o700))
	}, func() {
		if err := unix.Mkdirat(int(folder.Fd()), "x", 0); err != nil {
			t.Error(err)
		}
		if err := unix.Mkdirat(1<<20, "x", 0); !errors.Is(err, unix.EBADF) {
			t.Errorf("a closed descriptor: %v", err)
		}
	})
	if _, err := os.Stat(dir + "/for-you"); err != nil {
		t.Error(err)
	}
}

func TestABusyWorkerDoesNotHoldUpOthers(t *testing.T) {
	met := make(chan struct{})
	stopped(t, func(c *Call) Reply {
		if path, _ := c.Path(c.Args[1]); path != "/dev/./null" {
			return Continue()
		}
		select {
		case met <- struct{}{}:
		case <-met:
		case <-time.After(time.Minute):
			t.Error("two calls were never served at once")
		}
		return Continue()
	}, func() {
		if err := exec.Command("/bin/sh", "-c", ": > /dev/./null & : > /dev/./null; wait").Run(); err != nil {
			t.Error(err)
		}
	})
}

func TestSignalRestartsAWaitingCall(t *testing.T) {
	attempts := make(chan int, 100)
	stopped(t, func(c *Call) Reply {
		if attempts <- c.TID; len(attempts) > 1 {
			return Fail(nil)
		}
		return Later(func(c *Call) Reply {
			_ = unix.Tgkill(os.Getpid(), c.TID, unix.SIGURG)
			for c.Interrupted() == nil {
				time.Sleep(time.Millisecond)
			}
			return Fail(c.Interrupted())
		})
	}, func() {
		if err := unix.Mkdir("x", 0); err != nil || len(attempts) != 2 {
			t.Errorf("%v after %d attempts", err, len(attempts))
		}
	})
}
