package claude

import (
	"slices"
	"strings"
)

const (
	prefixVariable  = "CLAUDE_CODE_SHELL_PREFIX"
	ripgrepVariable = "USE_BUILTIN_RIPGREP" // at 0, Grep and Glob run the rg on PATH
)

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
