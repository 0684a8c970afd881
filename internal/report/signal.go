package report

import (
	"strconv"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// ForSignal explains why a live process could not be signalled.
func ForSignal(pid int) Denial {
	return Denial{
		Kind: KindSignal, Cause: CauseWayOut, Target: strconv.Itoa(pid), Source: policy.ScopeBuiltIn.String(),
		Rule:   "it is running outside this sandbox",
		Remedy: Advise("stop it where it was started; deadbolt ps lists this project's sessions"),
	}
}
