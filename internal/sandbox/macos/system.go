//go:build darwin || linux

package macos

import (
	"os"
	"time"
)

// system is the operating system as the engine uses it.
type system struct {
	sandboxExec, log string // programs

	// processes lists every process but the zombies.
	processes func() ([]task, error)

	// inside reports whether the process runs under the profile with that tag.
	inside func(pid int, tag string) bool

	// pathOf names the file that a descriptor is open on, or returns "".
	pathOf func(fd uintptr) string

	// These give nothing for a process that has ended.
	arguments func(pid int) (args, env []string)
	sockets   func(pid int) []tcpSocket
	memory    func(pid int) (bytes int64)
}

// task is a row of the process table.
type task struct {
	pid, parent, group int
	started            time.Time
	name               string
	stopped            bool
}

// tcpSocket is the ports of a socket.
type tcpSocket struct {
	local, remote uint16
	listening     bool
}

// The first argument of this binary in its other roles.
const (
	launcherArg = "__deadbolt-seatbelt-launcher"
	watcherArg  = "__deadbolt-seatbelt-watcher"
	keeperArg   = "__deadbolt-seatbelt-keeper"
	leaderArg   = "__deadbolt-seatbelt-leader"
)

// takeRole does not return if this process was started in one of them.
func (sys system) takeRole(args []string) {
	if len(args) != 3 {
		return
	}
	switch args[1] {
	case launcherArg:
		os.Exit(runLauncher(args[2]))
	case watcherArg:
		os.Exit(sys.runWatcher(args[2]))
	case keeperArg:
		os.Exit(runKeeper(args[0], args[2]))
	case leaderArg:
		os.Exit(runLeader(args[2]))
	}
}
