//go:build !unix

package proxy

import (
	"errors"
)

// No engine runs on these systems. The package only has to build.

func readSocket(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

func readable(uintptr) bool { return false }
