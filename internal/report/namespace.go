package report

import "github.com/deadbolt-sandbox/deadbolt/internal/policy"

// ForNamespace explains why a command could not make a namespace. Many programs
// only try whether they can.
func ForNamespace() Denial {
	return Denial{
		Kind: KindExec, Cause: CauseUnlisted, Target: "in a new namespace", Source: policy.ScopeBuiltIn.String(), Minor: true,
		Rule:   "browsers and container tools need one, but it opens parts of the kernel where many security flaws have been",
		Remedy: Allow(GrantNamespaces),
	}
}
