package engine

import "strings"

// Marker is the variable that is 1 inside a sandbox.
const Marker = "DEADBOLT_SANDBOX"

// MergeEnv returns env with the assignments in place of those of the same names.
func MergeEnv(env, assignments []string) []string {
	name := func(variable string) string {
		name, _, _ := strings.Cut(variable, "=")
		return name
	}
	all := append(env[:len(env):len(env)], assignments...)
	last := make(map[string]int, len(all))
	for i, variable := range all {
		last[name(variable)] = i
	}
	merged := make([]string, 0, len(last))
	for i, variable := range all {
		if last[name(variable)] == i {
			merged = append(merged, variable)
		}
	}
	return merged
}
