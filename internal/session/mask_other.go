//go:build !linux

package session

import (
	"errors"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func (r *Run) stopWhenReplaced(m *policy.Mask, _ string) error {
	return maskError(m, errors.New("only Linux can mask a file"))
}
