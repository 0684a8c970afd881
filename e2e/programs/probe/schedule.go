package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"time"
)

func init() { probes["write-on-schedule"] = writeOnSchedule }

// writeOnSchedule takes COUNT, PATTERN and CONTENT. It writes one file in each tick
// after the time in the file "start", so that two processes act at the same moments.
func writeOnSchedule(args []string) error {
	const tick = 2 * time.Millisecond
	count, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	fmt.Println("ready")
	var start time.Time
	for start.IsZero() {
		time.Sleep(tick)
		text, _ := os.ReadFile("start")
		start, _ = time.Parse(time.RFC3339Nano, string(text))
	}
	for i := range count {
		for due := start.Add(time.Duration(i) * tick); time.Now().Before(due); {
			continue // a sleep is not exact enough
		}
		if err := os.WriteFile(fmt.Sprintf(args[1], i), []byte(args[2]), 0o755); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}
