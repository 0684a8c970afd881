//go:build darwin || linux

package macos

import "os"

// system is the operating system as the engine uses it.
type system struct {
	sandboxExec, log string // programs

	// processes lists every process but the zombies.
	processes func() ([]task, error)

	// inside reports whether the process runs under the profile with that tag.
	inside func(pid int, tag string) bool

	// pathOf names the file that a descriptor is open on, or returns "".
	pathOf func(fd uintptr) string
}

// task is a row of the process table.
type task struct {
	pid, group int
	name       string
	stopped    bool
}

// The first argument of this binary in its other two roles.
const (
	launcherArg = "__deadbolt-seatbelt-launcher"
	watcherArg  = "__deadbolt-seatbelt-watcher"
)

// takeRole does not return if this process was started as a launcher or watcher.
func (sys system) takeRole(args []string) {
	if len(args) != 3 {
		return
	}
	switch args[1] {
	case launcherArg:
		os.Exit(runLauncher(args[2]))
	case watcherArg:
		os.Exit(sys.runWatcher(args[2]))
	}
}
