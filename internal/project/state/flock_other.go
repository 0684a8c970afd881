//go:build !unix || aix || solaris

package state

import (
	"errors"
	"os"
)

func flock(*os.File) error { return errors.ErrUnsupported }
