package claude

import (
	"slices"
	"strings"
)

// environment is a list of NAME=value in which the last assignment wins.
type environment []string

func (e environment) lookup(name string) (string, bool) {
	for _, entry := range slices.Backward(e) {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value, true
		}
	}
	return "", false
}

func (e environment) get(name string) string {
	value, _ := e.lookup(name)
	return value
}

func (e environment) without(names ...string) environment {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
}

func (e environment) with(values map[string]string) environment {
	for name, value := range values {
		e = append(e.without(name), name+"="+value)
	}
	return e
}

const prefixVariable = "CLAUDE_CODE_SHELL_PREFIX"

// steersShell reports whether a variable can make a shell run other code than
// it was given. Claude Code starts one outside the sandbox to take its snapshot
// and to run the prefix, so a project may not set these.
func steersShell(name string) bool {
	switch name {
	case "PATH", "FPATH", "BASH_ENV", "ENV", "ZDOTDIR", "SHELLOPTS", "BASHOPTS", "PS4", "GCONV_PATH", "CLAUDE_ENV_FILE":
		return true
	}
	return hasAnyPrefix(name, "BASH_FUNC_", "LD_", "DYLD_")
}

// steersHelpers reports whether a variable can do the same to the programs that
// Claude Code runs for itself. Commands have honest uses for these.
func steersHelpers(name string) bool {
	return hasAnyPrefix(name, "GIT_", "NODE_OPTIONS", "BUN_", "RIPGREP_", "PYTHON", "PERL5", "RUBY")
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

// clientSecrets are Claude Code's own logins, which even a command outside the
// sandbox has no use for.
func clientSecrets() []string {
	return []string{
		"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS",
		"ANTHROPIC_AWS_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
		"CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_OAUTH_REFRESH_TOKEN", "CLAUDE_CODE_MESSAGING_TOKEN",
	}
}
