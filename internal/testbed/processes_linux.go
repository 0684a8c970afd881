package testbed

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

// liveProcesses maps each process that has not ended to its parent.
func liveProcesses() (map[int]int, error) {
	entries, err := os.ReadDir("/proc")
	parents := map[int]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // it may just have ended
		// A process whose first thread has ended is a zombie with other threads.
		const state, parent, threads = 0, 1, 17
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > threads && (fields[state] != "Z" || fields[threads] != "1") {
			parents[pid], _ = strconv.Atoi(fields[parent])
		}
	}
	return parents, err
}
