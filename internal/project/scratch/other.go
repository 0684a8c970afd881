//go:build !linux && !darwin

package scratch

import (
	"errors"
	"os"
)

func lockShared(string, string) (*os.File, error) { return nil, errors.ErrUnsupported }
func unlock(*os.File)                             {}
func moveAside(string) error                      { return errors.ErrUnsupported }
func removeTree(string) error                     { return errors.ErrUnsupported }
func treeSize(string) (int64, bool)               { return 0, false }
