//go:build linux

package host

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// whyNoGuard says why names are protected by mounts alone, or "" if the guard runs.
func whyNoGuard(_ *policy.Policy, _ plan.Features) string {
	return "this build has no guard"
}
