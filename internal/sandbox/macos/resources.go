//go:build darwin || linux

package macos

import (
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// bound looks at what some processes use until done is closed, and calls stop if that
// passes a limit. macOS has no limit for a group of processes, and does not enforce
// RLIMIT_RSS.
func (sys system) bound(limit engine.Resources, each walk, done <-chan struct{}, stop func(why string)) {
	const shortest, longest, shareOfProcessor = 10 * time.Millisecond, 250 * time.Millisecond, 20
	for pause := shortest; limit != (engine.Resources{}); {
		select {
		case <-done:
			return
		case <-time.After(pause):
		}
		start := time.Now()
		if why := sys.exceeds(limit, each.list()); why != "" {
			stop(why)
			return
		}
		pause = min(max(shortest, shareOfProcessor*time.Since(start)), longest)
	}
}

func (sys system) exceeds(limit engine.Resources, tasks []task) (why string) {
	if limit.Processes > 0 && len(tasks) > limit.Processes {
		return report.TooManyProcesses(limit.Processes)
	}
	var used int64
	for i := 0; limit.Memory > 0 && i < len(tasks); i++ {
		if used += sys.memory(tasks[i].pid); used > limit.Memory {
			return report.TooMuchMemory(limit.Memory)
		}
	}
	return ""
}
