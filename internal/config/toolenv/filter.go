package toolenv

import (
	"path"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Filter returns env without the variables that the command may not see, and
// with the logins taken out of package registries' addresses.
func Filter(env []string, p *policy.Policy) []string {
	kept := make([]string, 0, len(env))
	for _, assignment := range env {
		name, value, _ := strings.Cut(assignment, "=")
		switch judge(name, p) {
		case pass:
			kept = append(kept, assignment)
		case redact:
			kept = append(kept, name+"="+string(redactURLs([]byte(value))))
		case withhold, replace:
		}
	}
	return kept
}

// Withheld returns the sorted names of the credential variables that Filter
// takes out of env or alters.
func Withheld(env []string, p *policy.Policy) []string {
	var names []string
	for _, assignment := range env {
		name, value, _ := strings.Cut(assignment, "=")
		if v := judge(name, p); v == withhold || v == redact && string(redactURLs([]byte(value))) != value {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Withholds says why a command would not get the variable name as it is, and
// false if it would. rule is nil where only the name is the reason.
func Withholds(name string, p *policy.Policy) (rule *policy.Entry, withheld bool) {
	if i := slices.IndexFunc(p.Env.Withhold, func(e policy.Entry) bool { return listed([]policy.Entry{e}, name) }); i >= 0 {
		return &p.Env.Withhold[i], true
	}
	return nil, judge(name, p) == withhold
}

// Replaced reports whether the sandbox sets the variable name itself, whatever the settings say.
func Replaced(name string) bool { return proxyVariable(strings.ToUpper(name)) }

type verdict uint8

const (
	pass verdict = iota
	withhold
	redact  // a registry's address: without it, tools would turn to the public one
	replace // the host's proxy, for which the engine sets its own
)

func judge(name string, p *policy.Policy) verdict {
	upper := strings.ToUpper(name)
	switch {
	case proxyVariable(upper):
		return replace
	case listed(p.Env.Withhold, name):
		return withhold
	case listed(p.Env.Pass, name) || !presetApplies(p):
		return pass
	case policy.SecrecyOf(name) == policy.SurelySecret:
		return withhold
	case registryVariable(upper):
		return redact
	}
	return pass
}

func listed(entries []policy.Entry, name string) bool {
	return slices.ContainsFunc(entries, func(e policy.Entry) bool {
		matched, _ := path.Match(e.Value, name) // a malformed pattern is a plain name
		return matched || e.Value == name
	})
}

func proxyVariable(name string) bool {
	for _, tool := range [...]string{"NPM_CONFIG_", "YARN_", "PIP_", "CARGO_", "GLOBAL_AGENT_", "DOCKER_"} {
		name = strings.TrimPrefix(name, tool)
	}
	switch name {
	case "PROXY", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NOPROXY",
		"FTP_PROXY", "GRPC_PROXY", "RSYNC_PROXY", "SOCKS_PROXY", "WS_PROXY", "WSS_PROXY":
		return true
	}
	return false
}

func registryVariable(name string) bool {
	return name == "GOPROXY" || name == "GOSUMDB" || slices.ContainsFunc(
		[]string{"PIP_", "UV_", "NPM_CONFIG_", "PNPM_CONFIG_", "YARN_", "COREPACK_", "CARGO_REGISTR", "POETRY_REPOSITORIES_", "MVNW_"},
		func(start string) bool { return strings.HasPrefix(name, start) })
}
