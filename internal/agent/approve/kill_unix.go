//go:build unix

package approve

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// markVariable tells an unconfined command's processes from all others, once
// their parent has gone and they have left its session.
const markVariable = "DEADBOLT_UNCONFINED"

// killTree reaches descendants in other groups, such as those of timeout(1),
// where /proc lists them. Each is stopped first, so that it neither forks nor
// reaps meanwhile. Errors mean that a process has gone or is not ours to end.
func killTree(pid int) {
	_ = syscall.Kill(pid, syscall.SIGSTOP)
	lists, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(children)) {
			if child, err := strconv.Atoi(field); err == nil && child > 0 {
				killTree(child)
			}
		}
	}
	_ = syscall.Kill(pid, syscall.SIGKILL)
}

// killMarked ends the processes that have inherited the assignment mark. It
// looks again after each find, since one may have forked and left meanwhile.
func killMarked(mark string) {
	const mostRounds = 16
	entry, killed := []byte(mark+"\x00"), map[int]bool{}
	for range mostRounds {
		before := len(killed)
		processes, _ := os.ReadDir("/proc")
		for _, process := range processes {
			pid, err := strconv.Atoi(process.Name())
			if err != nil || killed[pid] {
				continue
			}
			if env, _ := os.ReadFile("/proc/" + process.Name() + "/environ"); bytes.Contains(env, entry) {
				killed[pid] = true
				killTree(pid)
			}
		}
		if len(killed) == before {
			return
		}
	}
}
