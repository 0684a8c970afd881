//go:build darwin || linux

package macos

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

func TestDaemonEndsWithItsOwnSandboxOnly(t *testing.T) {
	b := newBed(t, daemon(t)+" 2>/dev/null")
	other := bedIn(testSystem(t), b.spec.Dir, "echo $$; exec sleep 120")
	other.start(t)
	bystander := readPID(t, other.out)

	exit := wait(t, b.start(t))
	if found, alive := b.find(t, readPID(t, b.out)); alive || len(exit.Leftover) != 1 || !strings.HasPrefix(exit.Leftover[0], "macos") {
		t.Errorf("left: %+v; reported: %q", found, exit.Leftover)
	}
	if _, alive := b.find(t, bystander); !alive {
		t.Error("the other sandbox's command was killed")
	}
}

func (b *bed) supervisor(t *testing.T, job engine.Job) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	return exec.CommandContext(t.Context(), self, supervisorArg, b.sys.sandboxExec, strconv.Itoa(int(job)), b.spec.Dir, b.spec.Args[2])
}

func TestNothingSurvivesTheSupervisor(t *testing.T) { killSupervisor(t, engine.JobDetached) }

func TestNothingSurvivesASessionsOwner(t *testing.T) { killSupervisor(t, inSession) }

func killSupervisor(t *testing.T, job engine.Job) {
	t.Helper()
	b := newBed(t, daemon(t)+"; echo $$; exec sleep 120")
	cmd := b.supervisor(t, job)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	out := bufio.NewReader(stdout)
	pids := []int{readPID(t, out), readPID(t, out)}
	if text, err := os.ReadFile(b.sys.log + ".pid"); err == nil { // the fake's
		pids = append(pids, readPID(t, bufio.NewReader(strings.NewReader(string(text)+"\n"))))
	}
	for _, pid := range pids {
		if _, alive := b.find(t, pid); !alive {
			t.Fatalf("%d ended early", pid)
		}
	}
	must(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
	if err := cmd.Wait(); err == nil {
		t.Error("the supervisor was not killed")
	}
	for _, pid := range pids {
		b.awaitGone(t, pid)
	}
}

func TestCommandReadsTheTerminal(t *testing.T) {
	b := newBed(t, `read line </dev/tty; echo "got $line"`)
	for _, job := range []engine.Job{engine.JobForeground, engine.JobShared} {
		cmd := b.supervisor(t, job)
		terminal, err := pty.Start(cmd)
		must(t, err)
		_, err = io.WriteString(terminal, "hello\n")
		must(t, err)
		out, _ := io.ReadAll(terminal) // Linux ends it with EIO
		must(t, cmd.Wait())
		terminal.Close()
		if !strings.Contains(string(out), "got hello\r\nsupervised: <nil>") {
			t.Errorf("job %d: %q", job, out)
		}
	}
}

func TestStopAndContinue(t *testing.T) {
	b := newBed(t, "kill -STOP $$; exit 3")
	b.spec.Job = engine.JobBackground
	p := b.start(t)
	if sig := <-p.Stops(); sig != syscall.SIGSTOP {
		t.Errorf("stopped by %v", sig)
	}
	must(t, p.Continue(false))
	if exit := wait(t, p); exit.Code != 3 {
		t.Errorf("got %+v", exit)
	}
}

func TestFreeze(t *testing.T) {
	b := newBed(t, daemon(t)+"; echo $$; exec sleep 120")
	p := b.start(t)
	pids := []int{readPID(t, b.out), readPID(t, b.out)}
	expectStopped := func(want bool) {
		t.Helper()
		for _, pid := range pids {
			if found, _ := b.find(t, pid); found.stopped != want {
				t.Errorf("%+v: want stopped %v", found, want)
			}
		}
	}
	if !p.Owns(pids[0]) || !p.Owns(pids[1]) || p.Owns(syscall.Getpgrp()) || p.Owns(1) {
		t.Error("Owns is wrong about a group")
	}

	thaw, err := p.Freeze()
	must(t, err)
	expectStopped(true)
	must(t, thaw())
	expectStopped(false)

	thaw, err = p.Freeze()
	must(t, err)
	must(t, syscall.Kill(pids[0], syscall.SIGCONT))
	if thaw() == nil {
		t.Error("a process ran, unnoticed")
	}
	expectStopped(false)
	select {
	case sig := <-p.Stops():
		t.Errorf("the freeze was reported as %v", sig)
	default:
	}
}
