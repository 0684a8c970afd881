package posix

import (
	"strconv"
	"syscall"
)

// DieOf ends the process by a signal, and returns if it cannot. Go's runtime
// keeps a handler for most signals, and an exec is what removes it.
func DieOf(sig syscall.Signal) {
	_ = syscall.Exec("/bin/sh", []string{"sh", "-c", "ulimit -c 0; kill -" + strconv.Itoa(int(sig)) + " $$; exit " + strconv.Itoa(128+int(sig))}, nil)
}
