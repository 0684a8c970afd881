package testbed

import (
	"fmt"
	"os"
	"strings"
)

// Footprint is what one process holds. Memory is in bytes.
type Footprint struct {
	Name                 string
	RSS, PSS, Anonymous  int
	Descriptors, Threads int
}

// FootprintOf measures a live process.
func FootprintOf(pid int) (Footprint, error) {
	var f Footprint
	dir := fmt.Sprint("/proc/", pid, "/")
	var text string
	for _, name := range []string{"status", "smaps_rollup"} {
		content, err := os.ReadFile(dir + name)
		if err != nil {
			return f, err
		}
		text += string(content)
	}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		var n int
		_, _ = fmt.Sscan(value, &n) // some values are not numbers
		switch key {
		case "Name":
			f.Name = strings.TrimSpace(value)
		case "Threads":
			f.Threads = n
		case "Rss":
			f.RSS = n << 10
		case "Pss":
			f.PSS = n << 10
		case "Anonymous":
			f.Anonymous = n << 10
		}
	}
	descriptors, _ := os.ReadDir(dir + "fd") // a process that is not dumpable hides them
	f.Descriptors = len(descriptors)
	return f, nil
}

// Family returns pid and the live processes below it, parents first.
func Family(pid int) ([]int, error) {
	parents, err := liveProcesses()
	found := []int{pid}
	for i := 0; i < len(found); i++ {
		for child, parent := range parents {
			if parent == found[i] {
				found = append(found, child)
			}
		}
	}
	return found, err
}
