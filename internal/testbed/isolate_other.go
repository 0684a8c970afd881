//go:build !linux

package testbed

import "os/exec"

func runIsolated(*exec.Cmd) error { return errNoIsolation }

func isolate() error { return errNoIsolation }

func kernelLandlock() int { return 0 }
