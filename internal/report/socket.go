package report

import (
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// ForSocket explains why a host's Unix socket was refused.
func ForSocket(socket string) Denial {
	d := Denial{
		Kind: KindSocket, Cause: CauseUnlisted, Target: socket, Source: policy.ScopeBuiltIn.String(),
		Rule: "a host socket that is not in network.allowUnixSockets", Remedy: Allow(GrantSocket, socket),
	}
	if service := policy.WayOut(socket); service != "" {
		d.Rule += "; " + service + " is a way out of the sandbox"
		d.Cause, d.Remedy = CauseWayOut, Exclude()
	}
	// Programs try the log and the desktop's bus in passing, and do without.
	d.Minor = strings.Contains(socket, "/systemd/journal/") || policy.WayOut(socket) == "D-Bus"
	return d
}
