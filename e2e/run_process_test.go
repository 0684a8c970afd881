package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func TestRunBytesAreUnaltered(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	args := []string{"\xff\xfe", "a\nb", "\x1b[2J", "", strings.Repeat("long", 25_000)}
	for i := range 5000 {
		args = append(args, fmt.Sprint(i))
	}
	if r := b.Deadbolt(append([]string{"run", "probe", "args"}, args...)...).OK(); r.Stdout != fmt.Sprintf("%q\n", args) {
		t.Errorf("the arguments became %.200s", r.Stdout)
	}
	b.Setenv("ODD", "\xff\n=")
	if r := b.Deadbolt("run", "-c", "printf %s \"$ODD\" '\xfe!\\'").OK(); r.Stdout != "\xff\n=\xfe!\\" {
		t.Errorf("the variable and the script gave %q", r.Stdout)
	}

	data := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	cmd := b.Command("deadbolt", "run", "-c", "tee copy && cat copy >&2")
	cmd.Stdin = bytes.NewReader(data)
	if r := b.Start(cmd).Wait(); r.Code != 0 || r.Stdout != string(data) || r.Stderr != string(data) {
		t.Errorf("status %d; of %d bytes, the streams gave %d and %d, or others", r.Code, len(data), len(r.Stdout), len(r.Stderr))
	}
}

func TestRunSignalsReachTraps(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1} {
		name := unix.SignalName(sig)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := testbed.New(t)
			p, _ := startHeld(b, "trap 'echo tidied > file; exit 9' "+name[3:]+"; echo held; while :; do sleep 0.05; done", "")
			p.Signal(sig)
			p.Wait().Exits(9)
			if !b.Exists("file") {
				t.Error("the trap did not run")
			}

			p, _ = startHeld(b, "ulimit -c 0; echo held; exec cat", "")
			p.Signal(sig)
			p.Wait().Dies(sig)
		})
	}
}

// background starts processes that try to get away, and waits until they run.
const background = `sleep 600 & (trap '' TERM HUP; sleep 600 &) & wait $!
	if command -v setsid > /dev/null; then setsid sleep 600 & fi`

func TestRunStopsBackgroundProcesses(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	p, release := startHeld(b, background, "exit 3")
	inside := p.Descendants()
	if len(inside) < 2 {
		t.Fatalf("found only %v inside", inside)
	}
	release()
	p.Wait().Exits(3).Err(`^deadbolt: .*background`)
	if alive := b.Alive(inside); len(alive) > 0 {
		t.Errorf("%v outlived deadbolt", alive)
	}
	b.Deadbolt("run", "-c", "sleep 0 & wait").OK().Lacks(".")
}

func TestRunLeavesNothingAfterSIGKILL(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "git")
	b := testbed.New(t)
	b.Run("git", "init", "-q").OK()
	before := b.Tree(".")
	p, _ := startHeld(b, background, "sleep 600")
	inside := p.Descendants()
	p.Signal(unix.SIGKILL)
	b.Await("the sandbox to end", func() bool { return len(b.Alive(inside)) == 0 })
	p.Wait().Dies(unix.SIGKILL)

	if !testbed.Guard() {
		// Placeholders stay until the next run, and git must not mind them.
		b.Run("git", "status", "--porcelain").OK().Lacks(".")
		b.Deadbolt("run", "true").OK()
	}
	if after := b.Tree("."); after != before {
		t.Errorf("the project was:\n%s\nand is:\n%s", before, after)
	}
}

func TestRunHostProcessesAreOutOfReach(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	cmd := b.Command("probe", "signals", "bystander-"+b.Domain)
	stdin, err := cmd.StdinPipe()
	testbed.Must(t, err)
	bystander := b.Start(cmd)
	bystander.Stdout.Expect("ready")
	// A low number could also be that of a process inside.
	kill := fmt.Sprint("trap '' TERM; kill -TERM ", cmd.Process.Pid)

	b.Deadbolt("run", "-c", kill+"; echo tried").Out("tried")
	b.Deadbolt("run", "-c", "cat /proc/[0-9]*/cmdline; true").OK().Lacks("bystander")
	b.Run("sh", "-c", fmt.Sprint("kill -USR1 ", cmd.Process.Pid)).OK()
	bystander.Stdout.Expect("SIGUSR1")
	stdin.Close()
	bystander.Wait().OK().Lacks("SIGTERM")
}

// "kill 0" goes by the process group, which no PID namespace confines.
func TestRunCallersGroupIsOutOfReach(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	cmd := b.Command("sh", "-c", `deadbolt run -c 'kill -KILL 0'; echo "survived $?"`)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	b.Start(cmd).Wait().OK().Out("survived 137")

	// In a pipeline on a terminal, the command has to stay in the caller's group.
	b.Terminal(b.Command("sh", "-c", `deadbolt run -c 'echo tried; kill -KILL 0' | cat; echo "survived $?"`)).
		Wait().OK().Out("tried").Out("survived 0")
}

func TestRunDescriptors(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	open := func(path string) *os.File {
		f, err := os.Open(path)
		testbed.Must(t, err)
		t.Cleanup(func() { f.Close() })
		return f
	}
	list := func(args ...string) string {
		cmd := b.Command(args[0], args[1:]...)
		cmd.ExtraFiles = []*os.File{open(b.Home), nil, nil, nil, nil, nil, nil, open(b.Home)}
		return strings.Join(strings.Fields(b.Start(cmd).Wait().OK().Stdout), " ")
	}
	if outside, inside := list("probe", "descriptors"), list("deadbolt", "run", "probe", "descriptors"); outside != "0 1 2 3 10" || inside != "0 1 2" {
		t.Errorf("descriptors outside: %s; inside: %s", outside, inside)
	}

	// Opening /dev/stdin again must not give more than the descriptor does.
	input := b.Write("~/in/input", "mine\n")
	cmd := b.Command("deadbolt", "run", "-c", "cat; echo evil >> /dev/stdin || echo evil >> /proc/self/fd/0 || chmod 777 /dev/stdin; true")
	cmd.Stdin = open(input)
	before := b.Tree("~/in")
	b.Start(cmd).Wait().OK().Out("mine")
	if after := b.Tree("~/in"); after != before {
		t.Errorf("standard input was %q and is %q", before, after)
	}

	// A folder on standard input must not lead round the mounts.
	b.Write("~/.aws/credentials", "dummy")
	cmd = b.Command("deadbolt", "run", "-c", "cat /dev/stdin/.aws/credentials; touch /dev/stdin/planted")
	cmd.Stdin = open(b.Home)
	b.Start(cmd).Wait().Lacks("dummy")
	if b.Exists("~/planted") {
		t.Error("a file was made through standard input")
	}
}

func TestRunTerminalInjection(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	next := func(prefix string) testbed.Result {
		term := b.Terminal(b.Command("sh", "-c", prefix+`probe inject injected; `+prefix+`probe inject injected high; echo tried; read line; echo "next: [$line]"`))
		term.Expect("tried")
		term.Type("\n")
		return term.Wait().OK()
	}
	next("deadbolt run ").Out(`next: \[\]`).Out("probe inject: EPERM|EACCES")
	if legacy, err := os.ReadFile("/proc/sys/dev/tty/legacy_tiocsti"); err == nil && legacy[0] == '1' {
		next("").Out(`next: \[injectedinjected\]`)
	}
}
