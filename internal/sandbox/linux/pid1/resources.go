//go:build linux

package pid1

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

// Init counts each command's processes from time to time, and without a cgroup its memory.
// RLIMIT_AS will not do: it counts reservations, and breaks Node and Java.
const lookEvery = 10 * time.Millisecond

func (s *sandbox) watchResources() {
	if s.watch == nil && s.latest.resources != (engine.Resources{}) {
		s.watch = s.after(lookEvery, s.checkResources)
	}
}

func (s *sandbox) checkResources() {
	start, members, bounded := time.Now(), s.members(), false
	for _, c := range s.commands {
		limit, pids := c.resources, members[c.ID]
		if limit == (engine.Resources{}) || c.rest == unix.SIGKILL {
			continue
		}
		bounded = true
		switch {
		case limit.Processes > 0 && len(pids) > limit.Processes:
			s.stop(c, report.TooManyProcesses(limit.Processes))
		case limit.Memory > 0 && usesMore(pids, limit.Memory):
			s.stop(c, report.TooMuchMemory(limit.Memory))
		}
	}
	if s.watch = nil; bounded {
		const shareOfProcessor, longest = 20, 250 * time.Millisecond
		s.watch = s.after(min(max(lookEvery, shareOfProcessor*time.Since(start)), longest), s.checkResources)
	}
}

// usesMore first adds up the resident sizes, which is quick but counts a shared
// page once for each process, and files too.
func usesMore(pids []int, limit int64) bool {
	return sum(pids, "status", "VmRSS:", "VmSwap:") > limit && sum(pids, "smaps_rollup", "Pss_Anon:", "Pss_Shmem:", "SwapPss:") > limit
}

// sum adds up fields that are given in KiB in a file of each process.
func sum(pids []int, file string, names ...string) (bytes int64) {
	for _, pid := range pids {
		text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + file) // empty once it has gone
		for _, name := range names {
			_, rest, _ := strings.Cut(string(text), "\n"+name)
			number, _, _ := strings.Cut(rest, " kB")
			kibibytes, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
			bytes += kibibytes << 10
		}
	}
	return bytes
}

// capTasks leaves deadbolt and the other commands some of the user's processes,
// whatever a fork loop does between two looks. The limit counts threads too, and
// since Linux 5.14 only those of the sandbox's user namespace.
func (c *command) capTasks() {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) != nil || limit.Cur == unix.RLIM_INFINITY && c.resources.Processes == 0 {
		return
	}
	limit.Cur -= limit.Cur / 4
	if c.resources.Processes > 0 {
		_, rest, _ := strings.Cut(string(spawn.ReadSmall("/proc/loadavg")), "/")
		number, _, _ := strings.Cut(rest, " ")
		present, _ := strconv.Atoi(number) // on the whole machine, which is at least as many as count
		limit.Cur = min(limit.Cur, uint64(present+protocol.Tasks(c.resources)))
	}
	_ = unix.Prlimit(c.pid, unix.RLIMIT_NPROC, &limit, nil) // the command may have ended already
}
