//go:build !unix

package session

import "errors"

func (r *Run) makeTrustFolder() (string, error) { return "", errors.ErrUnsupported }
