//go:build !linux

package sandbox

import "github.com/deadbolt-sandbox/deadbolt/internal/policy"

// stopWhenReplaced has nothing to do where a path is hidden by its name.
func (*Run) stopWhenReplaced(*policy.Mask, string, *policy.Matcher) error { return nil }
