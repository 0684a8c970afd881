//go:build darwin || linux

package macos

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// runKeeper starts a leader on each socket that it is sent. It is confined like the
// commands, and trusted with nothing.
func runKeeper(self, controlArg string) int {
	control, err := inheritedLine(controlArg)
	if err != nil {
		return 1
	}
	outlastSignals()
	for {
		_, fds, err := receive[bool](control, smallMessage)
		if err != nil || len(fds) != 1 {
			return 1
		}
		socket := os.NewFile(uintptr(fds[0]), "control")
		leader := exec.Command(self, leaderArg, "3")
		leader.ExtraFiles, leader.SysProcAttr = []*os.File{socket}, &syscall.SysProcAttr{Setsid: true}
		if failed := leader.Start(); failed == nil {
			socket.Close()
			go func() { _ = leader.Wait() }() // the leader reports for itself
		} else if l, err := newLine(socket); err == nil {
			_ = send(l, event{Failed: &failure{Setup: "start the command: " + failed.Error()}}) // or the wait for it times out
			l.Close()
		}
	}
}

// outlastSignals survives a command's `kill -1` and the like. Signals that were
// ignored instead would stay so in the commands.
func outlastSignals() {
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)
}
