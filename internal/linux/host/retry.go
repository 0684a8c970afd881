//go:build linux

package host

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/wire"
)

// startSettled plans again when a path has gone between the plan and its mount,
// as when the host checks out a branch without .vscode. The command has not run
// by then.
func startSettled(spec *engine.Spec, features plan.Features) (p *process, err error) {
	const attempts = 12
	for range attempts {
		p, err = start(spec, features, planFor)
		if failure, ok := errors.AsType[*wire.Failure](err); !ok || failure.Errno != unix.ENOENT {
			break
		}
	}
	return p, err
}
