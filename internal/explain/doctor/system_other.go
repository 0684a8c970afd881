//go:build !linux

package doctor

import (
	"fmt"
	"runtime"
)

func system() string { return runtime.GOOS + " on " + runtime.GOARCH }

func probeKernel(action string) error { return fmt.Errorf("no probe %q", action) }
