package sandbox

import (
	"os"
	"strings"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// explainPlatform names the refusals that leave nothing but a failed command.
func explainPlatform(r *Run, exit engine.Exit, words []string) {
	deny := func(cause report.Cause, target, rule, advice string) {
		r.report.AddOnce(report.Denial{Kind: report.KindExec, Cause: cause, Target: target, Rule: rule, Source: policy.ScopeBuiltIn.String(), Remedy: report.Advise(advice)})
	}
	const viaShell = 128
	if exit.Signal == syscall.SIGSYS || exit.Code == viaShell+int(syscall.SIGSYS) {
		deny(report.CauseUnsupported, "a 32-bit program", "its system calls cannot be filtered", "use a 64-bit build")
	}
	if _, err := os.Stat("/run/WSL"); err != nil && r.session.Dirs.Getenv("WSL_DISTRO_NAME") == "" {
		return
	}
	for _, word := range words {
		if strings.HasSuffix(strings.ToLower(word), ".exe") && !strings.ContainsAny(word, " \t\n") {
			deny(report.CauseWayOut, word, "through WSL's interop a Windows program would run outside the sandbox", "use a Linux build, or run this one command outside the sandbox")
			return
		}
	}
}
