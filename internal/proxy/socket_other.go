//go:build !unix

package proxy

import (
	"errors"
	"os"
)

// No engine runs on these systems. The package only has to build.

func readSocket(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

func readable(uintptr) bool { return false }

func lock(*os.File) error { return errors.ErrUnsupported }

func isLocked(*os.File) bool { return false }
