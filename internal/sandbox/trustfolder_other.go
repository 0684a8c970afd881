//go:build !unix

package sandbox

import "errors"

func (r *Run) makeTrustFolder() (string, error) { return "", errors.ErrUnsupported }
