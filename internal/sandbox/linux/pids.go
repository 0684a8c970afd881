//go:build linux

package linux

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// firstPID picks where a sandbox's process IDs start: far from those that the host
// hands out now, under the kernel's largest limit and under the traditional one.
func firstPID() int {
	const most = 1 << 22
	away := func(limit int) int { return (os.Getpid() + limit/4 + rand.N(limit/2)) % limit }
	high, low := max(away(most)/plan.FewPIDs, 1), max(away(plan.FewPIDs)/plan.PIDBlock, 1)
	return high*plan.FewPIDs + low*plan.PIDBlock
}

// answerProbe tells init what kill(pid, 0) would give, were there no sandboxes.
func answerProbe(l line, pid int) {
	defer l.Close()
	outcome, _ := unix.Kill(pid, 0).(unix.Errno) //nolint:errorlint // nil or a bare errno
	if outcome != 0 && pid >= plan.PIDBlock && livesInSandbox(pid) {
		outcome = 0
	}
	if raw, err := l.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = protocol.SendWord(int(fd), outcome, -1) }) // without it the call fails
	}
}

// livesInSandbox reports whether a process of the user's has that ID in a PID
// namespace below this one.
func livesInSandbox(pid int) bool {
	entries, _ := os.ReadDir("/proc") // then none is known to
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		outer, err := strconv.Atoi(e.Name())
		return err == nil && innerPID(outer) == pid && unix.Kill(outer, 0) == nil
	})
}

// innerPID returns a process's ID in the next namespace down, or in this one if it
// has no other. It is zero if the process has gone.
func innerPID(outer int) int {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(outer) + "/status")
	_, rest, _ := strings.Cut(string(status), "\nNSpid:\t")
	line, _, _ := strings.Cut(rest, "\n")
	ids := strings.Split(line, "\t")
	pid, _ := strconv.Atoi(ids[min(1, len(ids)-1)])
	return pid
}
