package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

func init() { probes["crowded-opens"] = crowdedOpens }

// crowdedOpens has several threads open old and new files until descriptors run
// out, and checks that exactly the opens that succeeded had an effect.
func crowdedOpens([]string) error {
	const threads, files = 8, 400
	existed := func(i int) bool { return i%3 == 0 }
	for i := range files {
		if existed(i) {
			if err := os.WriteFile(strconv.Itoa(i), []byte("old"), 0o644); err != nil {
				return err
			}
		}
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 100, Max: 100}); err != nil {
		return err
	}
	var results [files]error
	var group sync.WaitGroup
	for first := range threads {
		group.Go(func() {
			for i := first; i < files; i += threads {
				_, results[i] = unix.Open(strconv.Itoa(i), unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, 0o644)
			}
		})
	}
	group.Wait()
	failed := 0
	for i, result := range results {
		var st unix.Stat_t
		exists := unix.Stat(strconv.Itoa(i), &st) == nil
		right := exists && st.Size == 0
		if result != nil {
			failed++
			right = errors.Is(result, unix.EMFILE) && exists == existed(i) && exists == (st.Size > 0)
		}
		if !right {
			return fmt.Errorf("file %d: exists %v, %d bytes, after the result %w", i, exists, st.Size, result)
		}
	}
	if failed == 0 || failed == files {
		return fmt.Errorf("%d of %d opens failed", failed, files)
	}
	return nil
}
