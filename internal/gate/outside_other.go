//go:build !unix

package gate

import (
	"context"
	"errors"
	"runtime"

	"github.com/deadbolt-sandbox/deadbolt/internal/session"
)

func startOutside(context.Context, session.Command) (process, error) {
	return nil, errors.New("deadbolt cannot run shell commands on " + runtime.GOOS + "; use WSL2")
}
