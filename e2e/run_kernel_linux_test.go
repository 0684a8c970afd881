package e2e

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// Each call has arguments with which it can do nothing, so the kernel's own
// answer is an error too. It is another error, and that shows the filter.
func TestRunSeccompRules(t *testing.T) {
	t.Parallel()
	const bad = 1<<64 - 1 // as a descriptor, an address or flags
	type call []uint64
	rules := []struct {
		name string
		call call
		want string
	}{
		{"io_uring_setup", call{unix.SYS_IO_URING_SETUP, 1, bad}, "ENOSYS"},
		{"io_uring_enter", call{unix.SYS_IO_URING_ENTER, bad}, "ENOSYS"},
		{"io_uring_register", call{unix.SYS_IO_URING_REGISTER, bad}, "ENOSYS"},
		{"TIOCSTI", call{unix.SYS_IOCTL, bad, unix.TIOCSTI}, "EPERM"},
		{"TIOCSTI with high bits", call{unix.SYS_IOCTL, bad, 1<<32 | unix.TIOCSTI}, "EPERM"},
		{"TIOCLINUX", call{unix.SYS_IOCTL, bad, unix.TIOCLINUX}, "EPERM"},
		{"TIOCSETD", call{unix.SYS_IOCTL, bad, unix.TIOCSETD}, "EPERM"},
		{"KDSKBSENT", call{unix.SYS_IOCTL, bad, 0x4b49}, "EPERM"},
		{"another ioctl", call{unix.SYS_IOCTL, bad, unix.TIOCGWINSZ}, "EBADF"},
		{"keyctl", call{unix.SYS_KEYCTL, bad}, "EPERM"},
		{"add_key", call{unix.SYS_ADD_KEY, bad}, "EPERM"},
		{"request_key", call{unix.SYS_REQUEST_KEY, bad}, "EPERM"},
		{"bpf", call{unix.SYS_BPF, bad, bad, 8}, "EPERM"},
		{"perf_event_open", call{unix.SYS_PERF_EVENT_OPEN, bad, 0, 0, 0, bad}, "EPERM"},
		{"userfaultfd", call{unix.SYS_USERFAULTFD, bad}, "EPERM"},
		{"syslog", call{unix.SYS_SYSLOG, unix.SYSLOG_ACTION_SIZE_BUFFER}, "EPERM"},
		{"open_by_handle_at", call{unix.SYS_OPEN_BY_HANDLE_AT, bad, bad}, "EPERM"},
		{"vsock", call{unix.SYS_SOCKET, unix.AF_VSOCK, bad}, "EAFNOSUPPORT"},
		{"vsock with high bits", call{unix.SYS_SOCKET, 1<<32 | unix.AF_VSOCK, bad}, "EAFNOSUPPORT"},
		{"packet socket", call{unix.SYS_SOCKET, unix.AF_PACKET, bad}, "EAFNOSUPPORT"},
		{"socketpair", call{unix.SYS_SOCKETPAIR, unix.AF_TIPC, bad}, "EAFNOSUPPORT"},
		{"TCP socket", call{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM}, "ok"},
		{"clone", call{unix.SYS_CLONE, unix.CLONE_NEWUSER | unix.CLONE_FS}, "EPERM"},
		{"clone3", call{unix.SYS_CLONE3, bad}, "ENOSYS"},
		{"unshare", call{unix.SYS_UNSHARE, unix.CLONE_NEWUSER | 1}, "EPERM"},
		{"unshare without namespaces", call{unix.SYS_UNSHARE, 0}, "ok"},
		{"setns", call{unix.SYS_SETNS, bad}, "EPERM"},
		{"mount", call{unix.SYS_MOUNT, bad, bad, bad}, "EPERM"},
		{"umount2", call{unix.SYS_UMOUNT2, bad, bad}, "EPERM"},
		{"pivot_root", call{unix.SYS_PIVOT_ROOT, bad, bad}, "EPERM"},
		{"open_tree", call{unix.SYS_OPEN_TREE, bad, bad, bad}, "EPERM"},
		{"move_mount", call{unix.SYS_MOVE_MOUNT, bad, bad, bad, bad, bad}, "EPERM"},
		{"mount_setattr", call{unix.SYS_MOUNT_SETATTR, bad, bad, bad}, "EPERM"},
		{"fsopen", call{unix.SYS_FSOPEN, bad, bad}, "EPERM"},
		{"fsconfig", call{unix.SYS_FSCONFIG, bad, bad}, "EPERM"},
		{"fsmount", call{unix.SYS_FSMOUNT, bad, bad}, "EPERM"},
		{"fspick", call{unix.SYS_FSPICK, bad, bad, bad}, "EPERM"},
	}
	args := []string{"syscall"}
	for _, r := range rules {
		args = append(args, strings.ReplaceAll(strings.Trim(fmt.Sprint(r.call), "[]"), " ", ","))
	}
	b := testbed.New(t)
	outside := strings.Fields(b.Run("probe", args...).OK().Stdout)
	inside := strings.Fields(b.Deadbolt(append([]string{"run", "probe"}, args...)...).OK().Stdout)
	differ := 0
	for i, r := range rules {
		if inside[i] != r.want {
			t.Errorf("%s gives %s inside and %s outside, want %s", r.name, inside[i], outside[i], r.want)
		}
		if inside[i] != outside[i] {
			differ++
		}
	}
	// A kernel may lack some of the calls, or ask for a capability first.
	if differ < len(rules)/2 {
		t.Errorf("only %d answers differ from those outside: %v", differ, outside)
	}
}

// Rules go by number, and another ABI numbers its calls differently.
func TestRunForeignSystemCalls(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("amd64 only")
	}
	t.Parallel()
	b := testbed.New(t)
	const x32 = 0x40000000
	b.Deadbolt("run", "probe", "syscall", fmt.Sprint(x32|unix.SYS_GETPID)).Lacks("^ok$")
	if b.Run("probe", "getpid32").Code != 0 {
		t.Skip("this kernel runs no 32-bit code")
	}
	b.Deadbolt("run", "probe", "getpid32").Fails()
}

func TestRunHostSharedMemoryIsOutOfReach(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4096, 0o600)
	testbed.Must(t, err)
	t.Cleanup(func() { _, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) })
	attach := fmt.Sprint(unix.SYS_SHMAT, ",", id)
	b.Run("probe", "syscall", attach).OK().Out("^ok$")
	b.Deadbolt("run", "probe", "syscall", attach).OK().Out("^EINVAL$")
}

func TestRunWithoutNamespaces(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "testnet") // where that works, so do user namespaces
	b := testbed.New(t)
	run := func(limit int) testbed.Result {
		// The limit belongs to the user namespace that the test makes.
		cmd := b.Command("sh", "-c", fmt.Sprintf(
			"for n in user mnt; do echo %d > /proc/sys/user/max_${n}_namespaces || exit 99; done; exec deadbolt run touch ran", limit))
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		return b.Start(cmd).Wait()
	}
	run(0).Exits(125).Err("^deadbolt: .*namespace")
	if left := b.Tree("."); left != "" {
		t.Errorf("the project holds:\n%s", left)
	}
	run(1000).OK()
}

// Neither deadbolt nor -c needs bash, or anything else on PATH.
func TestRunNeedsNoOtherProgram(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "bwrap")
	b := testbed.New(t)
	args := []string{"--dev-bind", "/", "/"}
	for _, bash := range []string{"/usr/bin/bash", "/bin/bash"} {
		if b.Exists(bash) {
			args = append(args, "--ro-bind", b.Write(b.Work+"/broken", ""), bash)
		}
	}
	if b.Run("bwrap", append(args, "/bin/sh", "-c", "true")...).Code != 0 {
		t.Skip("/bin/sh is bash here")
	}
	if testbed.Engine() != "bubblewrap" {
		args = append(args, "--setenv", "PATH", "/nowhere")
	}
	b.Run("bwrap", append(args, "--unsetenv", "SHELL", b.Command("deadbolt").Path, "run", "-c", "echo hi > a.txt")...).OK()
	if got := b.Read("a.txt"); got != "hi\n" {
		t.Errorf("the file holds %q", got)
	}
}
