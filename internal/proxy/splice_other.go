//go:build !linux

package proxy

import (
	"errors"
	"syscall"
)

// pipes is empty where there is no splice.
type pipes struct{}

func (*pipes) splice(_, _ syscall.RawConn, _ int64) (int, error) { return 0, errors.ErrUnsupported }

func (*pipes) close() {}

func tuneForBulk(syscall.RawConn) {}
