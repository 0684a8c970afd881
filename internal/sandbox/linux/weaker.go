//go:build linux

package linux

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// weaker lists what holds only in part with these features.
func weaker(p *policy.Policy, f plan.Features) []string {
	var notes []string
	add := func(when bool, note string) {
		if when {
			notes = append(notes, note)
		}
	}
	if !f.Guard {
		disk := whyNoLandlock(p.Files, unix.Statfs)
		add(disk != "", disk)
		add(true, "no guard ("+whyNoGuard(p, f)+"): empty placeholders stand in for missing protected names during a run; "+
			"git's config is read-only, and `git init` at the top of the project fails; nested repositories, new matches of a pattern "+
			"and a protected file that the host replaces are not protected; blocked writes are not reported")
	}
	add(f.ABI == 0, "no Landlock: a hidden file that the host makes or replaces during a run can be read, and the host's named pipes can be written")
	add(f.Engine == plan.Bubblewrap && f.ABI == 0, "bubblewrap without Landlock: a disk that the host mounts during a run is writable")
	add(f.Engine == plan.Bubblewrap && os.Geteuid() == 0, "bubblewrap as root: the modes of /dev/null and the other shared devices can be changed")
	add(f.NestedUserNamespaces, "allowNestedUserNamespaces: commands reach the parts of the kernel that need a user namespace, such as netfilter")
	add(len(p.Engine.Devices) > 0, "devices: commands talk to the drivers of the listed devices")
	add(p.Network.AllUnixSockets.Value, "allowAllUnixSockets: every host socket is reachable, and those of Docker and D-Bus are ways out")
	if f.Engine == plan.LandlockOnly {
		return slices.Concat(weakerLandlockOnly(f), notes, p.Network.WaysOut())
	}
	return append(notes, weakerNetwork(p.Network, f)...)
}

func aboutSessions(f plan.Features) string {
	const pidFiles = "a program outside cannot tell from a pid file that a server in a session is alive"
	switch f.Engine {
	case plan.LandlockOnly:
		return "processes last, on the host's own loopback; after the rules change, only deadbolt stop can signal the earlier ones"
	case plan.Bubblewrap:
		return pidFiles + "; after the rules change, later commands cannot reach the earlier processes"
	}
	return pidFiles
}
