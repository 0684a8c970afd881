package macos

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/profile"
)

// A program that embeds the library is started again in each role, so they
// are taken before its main runs.
func init() { macOS().takeRole(os.Args) }

// Start runs the command under a profile made from its policy.
func Start(spec engine.Spec) (engine.Process, error) { return macOS().start(spec) }

// Open returns a session, which starts nothing before its first command.
func Open() *Session { return &Session{sys: macOS()} }

// Describe says what holds for the policy on this Mac, or why nothing can run.
func Describe(p *policy.Policy) (engine.Info, error) { return macOS().describe(p) }

func macOS() system {
	// Never from PATH: these run outside the sandbox.
	return system{
		sandboxExec: "/usr/bin/sandbox-exec", log: "/usr/bin/log",
		processes: processTable, inside: marked, pathOf: descriptorPath,
		arguments: processArguments, sockets: processSockets, memory: processMemory,
	}
}

// The values of p_stat in <sys/proc.h>.
const (
	stateStopped = 4
	stateZombie  = 5
)

func processTable() ([]task, error) {
	rows, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return nil, os.NewSyscallError("sysctl kern.proc.all", err)
	}
	var tasks []task
	for i := range rows {
		if p := &rows[i].Proc; p.P_stat != stateZombie {
			tasks = append(tasks, task{
				pid: int(p.P_pid), parent: int(rows[i].Eproc.Ppid), group: int(rows[i].Eproc.Pgid),
				started: time.Unix(p.P_starttime.Unix()),
				name:    unix.ByteSliceToString(p.P_comm[:]), stopped: p.P_stat == stateStopped,
			})
		}
	}
	return tasks, nil
}

// marked asks the kernel, so it also finds a process that has left its group
// and session and lost its parent.
func marked(pid int, tag string) bool {
	const allows, denies = 0, 1
	allowed, denied := profile.Marks(tag)
	return checkLookup(pid, denied) == denies && checkLookup(pid, allowed) == allows
}

func processArguments(pid int) (args, env []string) {
	block, _ := unix.SysctlRaw("kern.procargs2", pid) // empty once it has ended
	return parseArguments(block)
}

func processSockets(pid int) (sockets []tcpSocket) {
	for _, fd := range parseSocketDescriptors(listDescriptors(pid)) {
		if s, ok := parseSocket(socketInfo(pid, fd)); ok {
			sockets = append(sockets, s)
		}
	}
	return sockets
}

func processMemory(pid int) int64 { return parseFootprint(resourceUsage(pid)) }
