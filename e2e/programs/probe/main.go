// Probe does one thing that a shell cannot, such as a raw system call, and says
// how it went: "probe NAME [ARG...]" prints nothing more and exits with 0, or
// prints the error, with the name of its errno, and exits with 1.
package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// probes is filled by each file's init.
var probes = map[string]func(args []string) error{}

func main() {
	if len(os.Args) < 2 || probes[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: probe", strings.Join(slices.Sorted(maps.Keys(probes)), "|"), "[ARG...]")
		os.Exit(2)
	}
	err := probes[os.Args[1]](os.Args[2:])
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = fmt.Errorf("%s: %w", unix.ErrnoName(errno), err)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "probe %s: %v\n", os.Args[1], err)
		os.Exit(1)
	}
}
