package claude

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
)

// arguments is Claude Code's command line, as far as it concerns deadbolt.
type arguments struct {
	rest []string // everything but --settings, to be passed on

	settings    string // a file or JSON; the last one wins, as in Claude Code
	addDirs     []string
	allow, deny []string // permission rules
	print       bool
	sources     bool // --setting-sources was given
}

func parseArguments(args []string) (arguments, error) {
	var a arguments
	if err := launch.RefuseSubcommands(args, map[string]string{"agents": elsewhere, "attach": elsewhere, "respawn": elsewhere}); err != nil {
		return a, err
	}
	for i := 0; i < len(args); i++ {
		if args[i] == "--" {
			// Were "--" some option's value, a later --settings would replace ours.
			if slices.ContainsFunc(args[i:], isSettingsFlag) {
				return a, errors.New("--settings must come before --")
			}
			a.rest = append(a.rest, args[i:]...)
			break
		}
		name, value, attached := strings.Cut(args[i], "=")
		if why := unsupported(name); why != "" {
			return a, fmt.Errorf("%s cannot be used here: %s", name, why)
		}
		if name != "--settings" {
			a.rest = append(a.rest, args[i])
			a.observe(name, values(args[i:]))
			continue
		}
		if !attached && i+1 < len(args) {
			i++
			value = args[i]
		}
		if value == "" {
			return a, errors.New("--settings needs a file or a JSON object")
		}
		a.settings = value
	}
	return a, nil
}

func isSettingsFlag(arg string) bool {
	return arg == "--settings" || strings.HasPrefix(arg, "--settings=")
}

func (a *arguments) observe(flag string, values []string) {
	switch flag {
	case "-p", "--print", "-cp", "-pc":
		a.print = true
	case "--setting-sources":
		a.sources = true
	case "--add-dir":
		a.addDirs = append(a.addDirs, values...)
	case "--allowedTools", "--allowed-tools":
		a.allow = append(a.allow, splitRules(values)...)
	case "--disallowedTools", "--disallowed-tools":
		a.deny = append(a.deny, splitRules(values)...)
	}
}

const elsewhere = "the session would run elsewhere, without deadbolt"

func unsupported(flag string) string {
	switch flag {
	case "--bare", "--safe-mode":
		return "it turns off the hook through which deadbolt decides"
	case "--bg", "--background", "--tmux", "--desktop", "--cloud", "--remote", "--environment":
		return elsewhere
	}
	return ""
}

// values returns what the flag args[0] would take if it took any number.
func values(args []string) []string {
	if _, value, attached := strings.Cut(args[0], "="); attached {
		return []string{value}
	}
	args = args[1:]
	if end := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }); end >= 0 {
		return args[:end]
	}
	return args
}

// splitRules divides lists of rules at commas and spaces outside parentheses.
func splitRules(lists []string) []string {
	var rules []string
	for _, list := range lists {
		start, depth := 0, 0
		for i, c := range list + "," {
			switch {
			case c == '(':
				depth++
			case c == ')' && depth > 0:
				depth--
			case (c == ',' || c == ' ') && depth == 0:
				if i > start {
					rules = append(rules, list[start:i])
				}
				start = i + 1
			}
		}
	}
	return rules
}
