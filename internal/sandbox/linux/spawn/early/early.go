//go:build linux

// Package early starts the sandbox's init process as soon as the Go runtime is
// up, if the command line is one that runs a command. Init's own start-up then
// overlaps with the rest of this process's, and with reading the settings.
//
// A package is initialised once its imports are, in the order of their paths.
// This one must therefore import nothing that imports os.
package early

import (
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/threads"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

func init() {
	threads.GrowStack()
	var args []string
	for line, start, i := spawn.ReadSmall("/proc/self/cmdline"), 0, 0; i < len(line); i++ {
		if line[i] == 0 {
			args, start = append(args, string(line[start:i])), i+1
		}
	}
	if len(args) < 2 || !runsCommand(args[1]) {
		return
	}
	reserveThreads()
	nested, _ := syscall.Getenv("DEADBOLT_SANDBOX") // there the try itself would be reported as a denial
	if joins := args[1] != "srt" && seemsToJoin(args); !joins && nested == "" {
		spawn.Ahead()
	}
}

// seemsToJoin reports whether the command has a session. A wrong guess only costs time.
func seemsToJoin(args []string) bool {
	const flag = "--session"
	for _, arg := range args {
		if len(arg) >= len(flag) && arg[:len(flag)] == flag {
			return true
		}
	}
	name, _ := syscall.Getenv("DEADBOLT_SESSION")
	return name != ""
}

func runsCommand(name string) bool { return name == "run" || name == "gate" || name == "srt" }

// reserveThreads comes before init and the command take their share.
func reserveThreads() {
	const running, blocked = 2, 5
	if err := threads.ReserveIfScarce(running, blocked); err != nil {
		_, _ = syscall.Write(syscall.Stderr, []byte("deadbolt: "+err.Error()+"\n")) // the status says it too
		syscall.Exit(posix.StatusFailed)
	}
}

// Discard ends that process if it has not been used.
func Discard() { spawn.Discard() }
