//go:build !linux && !darwin

package scratch

import (
	"errors"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
)

func holdLabel(string, string) (lease.Lease, error) { return lease.Lease{}, errors.ErrUnsupported }
func moveAside(string) error                        { return errors.ErrUnsupported }
func RemoveTree(string) error                       { return errors.ErrUnsupported }
func treeSize(string) (int64, bool)                 { return 0, false }
