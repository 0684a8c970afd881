package hint

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// outsiders explains the programs that fail without making a call that an engine reports.
func (e *evidence) outsiders() (denials []report.Denial) {
	add := func(programs string, cause report.Cause, rule string, remedy report.Remedy) {
		if program := e.user(client{programs: programs}); program != "" {
			denials = append(denials, report.Denial{
				Kind: report.KindExec, Cause: cause, Target: program, Rule: rule, Source: policy.ScopeBuiltIn.String(), Remedy: remedy, Minor: true,
			})
		}
	}
	if os.Geteuid() != 0 {
		add("sudo doas su pkexec", report.CauseWayOut, "no command can gain privileges", report.Exclude())
	}
	add("ping ping6 traceroute tracepath mtr", report.CauseUnsupported, "only TCP leaves the sandbox", report.Advise("try a port of that host, with curl or nc"))
	const attaching = "jps jcmd jstack jmap jstat jinfo"
	if e.user(client{programs: attaching}) != "" && !e.policy.Engine.PrivateTmp.Value && e.Mounts() {
		add(attaching, report.CauseOutside, "it finds JVMs through /tmp, so they must be started after this grant", report.Allow(report.GrantTmp))
	}
	if e.user(client{programs: "gpg gpg2"}) != "" && !e.readsKeyring() && e.reachesGnuPG() {
		add("gpg gpg2", report.CauseCredential, "its agent's socket is granted, but not the public keyring", report.Allow(report.GrantGnuPG))
	}
	return denials
}

// devices returns the host's devices that the line names, and that are missing inside.
func (e *evidence) devices() (denials []report.Denial) {
	const provided = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx"
	for _, path := range Words(e.Args) {
		if runtime.GOOS != "linux" || !policy.Within(path, "/dev") || among(path, provided) || policy.Within(path, "/dev/pts") || policy.Within(path, "/dev/fd") {
			continue
		}
		listed := slices.ContainsFunc(e.policy.Engine.Devices, func(device policy.Entry) bool {
			matches, _ := filepath.Match(device.Value, path) // checked when it was read
			return matches || policy.Within(path, device.Value)
		})
		// A disk would lead around every rule, so none is suggested.
		if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeCharDevice != 0 && !listed {
			denials = append(denials, report.Denial{
				Kind: report.KindRead, Cause: report.CauseUnlisted, Target: path, Rule: "not listed under sandbox.devices",
				Source: policy.ScopeBuiltIn.String(), Remedy: report.Set("devices", path), Minor: true,
			})
		}
	}
	return denials
}
