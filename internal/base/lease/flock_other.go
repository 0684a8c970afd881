//go:build !unix || aix || solaris

package lease

import (
	"errors"
	"os"
)

const noWait = 0

func lock(*os.File, Mode) error { return errors.ErrUnsupported }

func unlock(*os.File) {}
