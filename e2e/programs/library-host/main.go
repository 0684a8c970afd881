// Library-host stands for a long-lived program that embeds the library. It runs
// each line of its input as a script and prints "ended". A script that writes
// to its stdout is cancelled at that moment. For an empty line it prints its
// goroutines and the bytes of its live heap.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"

	"github.com/deadbolt-sandbox/deadbolt"
)

type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if lines.Text() == "" {
			runtime.GC()
			runtime.GC() // the second empties the pools
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			fmt.Println("holds", runtime.NumGoroutine(), stats.HeapAlloc)
			continue
		}
		ctx, cancel := context.WithCancel(context.Background())
		cmd := deadbolt.Command(ctx, "sh", "-c", lines.Text())
		cmd.Stdout, cmd.Stderr = cancelOnWrite(cancel), os.Stderr
		if err := cmd.Run(); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			log.Fatal(err)
		}
		cancel()
		fmt.Println("ended")
	}
}
