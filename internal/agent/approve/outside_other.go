//go:build !unix

package approve

import (
	"context"
	"errors"
	"runtime"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

func startOutside(context.Context, sandbox.Command) (process, error) {
	return nil, errors.New("deadbolt cannot run shell commands on " + runtime.GOOS + "; use WSL2")
}
