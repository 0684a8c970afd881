//go:build linux

package linux

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// startSettled plans again when a path has gone between the plan and its mount,
// as when the host checks out a branch without .vscode. The command has not run
// by then.
func startSettled(start func() (*process, error)) (p *process, err error) {
	const attempts = 12
	for range attempts {
		if p, err = start(); err == nil || !vanished(err) {
			break
		}
	}
	return p, err
}

func vanished(err error) bool {
	if failure, ok := errors.AsType[*protocol.StartError](err); ok {
		return failure.Errno == unix.ENOENT
	}
	return bwrapSaid(err, unix.ENOENT.Error())
}
