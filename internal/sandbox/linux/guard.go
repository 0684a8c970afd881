//go:build linux

package linux

import (
	"os"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/seccomp"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// whyNoGuard says why names are protected by mounts alone, or "" if the guard runs.
func whyNoGuard(p *policy.Policy, f plan.Features) string {
	switch {
	case p.Engine.NoGuard.Value:
		return "switched off in " + report.Escape(p.Engine.NoGuard.Source.String())
	case limit("guard") == "off":
		return "this test build has it off"
	case f.ABI < landlock.ABITruncate, !seccomp.HasKillableWait():
		return "it needs Landlock and Linux 6.2"
	case !f.Listener:
		return "another program, such as WSL2's mirrored networking, holds the one seccomp listener"
	case !mayReadCallers(f.Engine):
		return "kernel.yama.ptrace_scope keeps it from reading a call's arguments"
	}
	if root, shared := belowNative(p); root != "" {
		return report.Escape(root) + " lies in " + shared + ", where commands write directly"
	}
	return ""
}

// mayReadCallers reports whether Yama lets init read its descendants' memory.
// Only the namespaces engine leaves init CAP_SYS_PTRACE.
func mayReadCallers(name plan.Engine) bool {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // absent without Yama
	switch strings.TrimSpace(string(scope)) {
	case "", "0", "1":
		return true
	case "2":
		return name == plan.Namespaces
	}
	return false
}

// belowNative finds a writable folder under one on which the command has Landlock
// rights. Those reach down across mounts, and would let it bypass the guard.
func belowNative(p *policy.Policy) (root, shared string) {
	native := []string{"/dev/shm"}
	if p.Engine.PrivateTmp.Value {
		native = append(native, "/tmp")
	}
	for _, r := range p.Files.AllowWrite {
		for _, dir := range native {
			if r.Role != policy.RolePrivate && r.Base != dir && policy.Within(r.Base, dir) {
				return r.Base, dir
			}
		}
	}
	return "", ""
}
