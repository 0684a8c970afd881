//go:build darwin || linux

package macos

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// watcher is a process that ends the sandbox if the supervisor dies, since
// macOS has neither PID namespaces nor a parent-death signal. It is outside the
// sandbox, so the command cannot signal it, and outside the supervisor's group,
// so a SIGKILL for that group spares it.
type watcher struct {
	cmd      *exec.Cmd
	lifeline *os.File
}

func startWatcher(self, tag string) (*watcher, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := exec.Command(self, watcherArg, tag)
	cmd.Dir, cmd.Env, cmd.Stdin = "/", []string{}, theirs
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		ours.Close()
		return nil, fmt.Errorf("start the sandbox's watcher: %w", err)
	}
	return &watcher{cmd, ours}, nil
}

// group is a process group that ends with the watcher.
func (w *watcher) group() int { return w.cmd.Process.Pid }

func (w *watcher) awaitReady() error {
	if _, err := w.lifeline.Read(make([]byte, 1)); err != nil {
		return errors.New("the sandbox's watcher did not start")
	}
	return nil
}

// stop ends the watcher's group.
func (w *watcher) stop() {
	// The number cannot have been reused: the watcher is reaped only below.
	_ = syscall.Kill(-w.group(), syscall.SIGKILL)
	_ = w.cmd.Wait() // reports the signal just sent
	w.lifeline.Close()
}

func (sys system) runWatcher(tag string) int {
	if syscall.Getpgrp() != os.Getpid() {
		return 1
	}
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
	// Whatever ends these two calls, the supervisor is gone.
	_, _ = os.Stdin.Write([]byte{0})
	_, _ = io.Copy(io.Discard, os.Stdin)
	_, _ = members{sys, tag}.kill() // there is nobody left to tell
	_ = syscall.Kill(0, syscall.SIGKILL)
	return 1
}
