package hint

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/toolenv"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// This file reads the command line alone. It runs for every command, so each
// function first looks for a reason to do nothing.

// script returns the text that a shell reads, or "".
func (c *Command) script() string {
	if len(c.Args) == 1 || len(c.Args) > 1 && isShell(c.Args[0]) {
		return strings.Join(c.Args, " ")
	}
	return ""
}

func isShell(program string) bool { return among(filepath.Base(program), "sh bash zsh dash") }

func (c *Command) runsAny(programs string) bool {
	return slices.ContainsFunc(simpleCommands(strings.Join(c.Args, " ")), func(words []string) bool { return among(filepath.Base(words[0]), programs) })
}

// hidesStatus reports whether the line exits with 0 whatever became of its work, as
// `make 2>&1 | tail` does.
func (c *Command) hidesStatus() bool {
	script := strings.ReplaceAll(c.script(), "||", ";")
	if strings.Contains(script, "$?") {
		return true
	}
	if !strings.Contains(script, "|") || strings.Contains(script, "pipefail") {
		return false
	}
	filtered, _ := regexp.MatchString(`\|&?\s*(tail|head|tee|cat|grep|rg|sed|awk|cut|sort|uniq|wc|jq|tr)\b`, script)
	return filtered
}

// ShowsAnyway reports whether a minor denial is worth printing after a success.
func (c *Command) ShowsAnyway(d report.Denial) bool {
	switch d.Kind {
	case report.KindWrite:
		// A write to what the line names was meant, unlike a tool's tries at its cache.
		return slices.Contains(c.namedPaths(), d.Target) || d.Remedy.Grant != "" && c.hidesStatus()
	case report.KindRead:
		return c.hidesStatus() && slices.Contains(c.namedPaths(), d.Target)
	default:
		return d.Kind == report.KindEnv
	}
}

// expanded returns the withheld variables for which the shell has put nothing, as in
// a header that a server then merely answers with 401. A form such as ${NAME:-x} shows
// that the author has thought of that.
func (c *Command) expanded(p *policy.Policy) []report.Denial {
	script := c.script()
	if !strings.Contains(script, "$") {
		return nil
	}
	var denials []report.Denial
	for _, entry := range c.Env {
		name, value, _ := strings.Cut(entry, "=")
		if name == "" || value == "" || !strings.Contains(script, name) || p.Credentials.Masks(name) {
			continue
		}
		expands := mentions(script, "$"+name) || strings.Contains(script, "${"+name+"}")
		if rule, withheld := toolenv.Withholds(name, p); withheld && expands && !strings.Contains(script, name+"=") {
			denials = append(denials, because(report.ForVariable(name, rule), "the command names it"))
		}
	}
	return together(denials)
}

// Makes reports whether the line has a program make path that would do something else
// if it were there already. A missing path that is granted is made beforehand, and
// `cp -r site ../out` would then fill ../out/site.
func (c *Command) Makes(path string) bool {
	if !slices.ContainsFunc(c.Args, func(arg string) bool { return strings.Contains(arg, filepath.Base(path)) }) {
		return false
	}
	for _, words := range simpleCommands(strings.Join(c.Args, " ")) {
		words = words[:min(len(words), mostWords)]
		if !slices.ContainsFunc(c.paths(words[1:]), func(named string) bool { return policy.Within(named, path) }) {
			continue
		}
		// The first to name it decides.
		operands := slices.DeleteFunc(slices.Clone(words[1:]), func(word string) bool { return word[0] == '-' || strings.ContainsAny(word, "<>") })
		program := filepath.Base(words[0])
		if among(program, "cp mv") {
			return len(operands) == 2 && isFolder(c.paths(operands)[0]) && slices.Contains(c.paths(operands[1:]), path)
		}
		return among(program, "7z 7za cargo") && slices.Contains(c.paths(operands), path)
	}
	return false
}
