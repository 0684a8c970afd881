//go:build !linux && !darwin

package posix

import "syscall"

// DieOf leaves it to the exit status where no command can run.
func DieOf(syscall.Signal) {}
