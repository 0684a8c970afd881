//go:build !linux

package testbed

import (
	"fmt"
	"os/exec"
	"strings"
)

// liveProcesses maps each process that has not ended to its parent.
func liveProcesses() (map[int]int, error) {
	out, err := exec.Command("ps", "-A", "-o", "pid=,ppid=,state=").Output()
	parents := map[int]int{}
	for line := range strings.Lines(string(out)) {
		var pid, parent int
		var state string
		if _, err := fmt.Sscan(line, &pid, &parent, &state); err == nil && state[0] != 'Z' {
			parents[pid] = parent
		}
	}
	return parents, err
}
