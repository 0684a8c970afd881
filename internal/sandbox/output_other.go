//go:build !linux && !darwin

package sandbox

import (
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

const sigContinue syscall.Signal = -1

// outputs has nothing to copy where no command can start.
type outputs struct{}

func (*outputs) attach(*engine.Command, *Terminal) error { return nil }
func (*outputs) started()                                {}
func (*outputs) finish(_, _ <-chan struct{})             {}
