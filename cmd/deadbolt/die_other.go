//go:build !linux && !darwin

package main

import "syscall"

// dieOf leaves it to the exit status where no command can run.
func dieOf(syscall.Signal) {}
