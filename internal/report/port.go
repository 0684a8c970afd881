package report

import (
	"strconv"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// ForTakenPort explains why a port that is free in the sandbox could not be bound.
func ForTakenPort(port uint16) Denial {
	return Denial{
		Kind: KindListen, Cause: CauseUnsupported, Target: "port " + strconv.Itoa(int(port)), Source: policy.ScopeBuiltIn.String(), Minor: true,
		Rule: "a program outside this sandbox has it", Remedy: Advise("use another port, or stop that program"),
	}
}
