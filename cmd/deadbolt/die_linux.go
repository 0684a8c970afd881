package main

import (
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/pid1"
)

func dieOf(sig syscall.Signal) { pid1.DieOf(sig) }
