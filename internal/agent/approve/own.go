package approve

import (
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// self returns the path of this program if it is deadbolt's command line, and
// not a program that embeds the library.
func self() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Path != "github.com/deadbolt-sandbox/deadbolt/cmd/deadbolt" {
		return ""
	}
	path, _ := os.Executable() // without it, such commands stay in the sandbox
	return path
}

// ownScript runs this very binary for the session's project, whatever PATH
// holds and wherever the agent has gone.
func ownScript(binary string, args []string, dir string, s project.Dirs, flags settings.Flags) string {
	words := []string{binary, args[0]}
	if slices.Contains([]string{"status", "why", "mode", "diff", "undo", "review"}, args[0]) {
		words = append(words, flagArgs(flags)...)
	}
	paths, takesEither := false, args[0] == "why" || args[0] == "review" // a path, or a host or ID
	for _, arg := range args[1:] {
		switch arg = fspath.ExpandHome(arg, s.Home); {
		case dir == s.Project || strings.HasPrefix(arg, "/") || strings.HasPrefix(arg, "-"):
		case paths, takesEither && meansPath(arg, dir):
			arg = dir + "/" + arg
		}
		paths = paths || precedesPaths(args[0], arg)
		words = append(words, arg)
	}
	for i, word := range words {
		words[i] = quote(word)
	}
	script := "exec " + strings.Join(words, " ")
	if args[0] == "diff" {
		script = "export PAGER= && " + script // a pager could be a program that a command has planted
	}
	return "(cd " + quote(s.Project) + " && " + script + ")"
}

// precedesPaths reports whether the arguments after arg are paths.
func precedesPaths(command, arg string) bool {
	switch command {
	case "why", "review":
		return false
	case "diff", "undo":
		return arg == "--"
	}
	return slices.Contains([]string{"write", "read", "socket"}, arg)
}

// undoAtStake names what `deadbolt undo` with these arguments would take back.
func undoAtStake(s *sandbox.Project, args []string) string {
	var which changes.Selection
	for _, arg := range args {
		value, since := strings.CutPrefix(arg, "--since")
		if arg == "--" && which.Number == 0 {
			return "" // which command is meant depends on the paths
		} else if n, err := strconv.Atoi(strings.TrimPrefix(value, "=")); err == nil && which.Number == 0 {
			which.Number = n
		}
		which.Since = which.Since || since
	}
	if title := changes.Open(s.Dirs, s.Policy).UndoTitle(which); title != "" {
		return "; it takes back " + title
	}
	return ""
}

// quote is for text that any shell must run, so it does without bash's $'…'.
func quote(word string) string {
	if report.Quote(word) == word {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func grantsAtStake(loaded *settings.Result) string {
	var grants []string
	for _, g := range loaded.Grants() {
		grants = append(grants, report.Escape(g.Source.Key)+" "+g.Value)
	}
	if len(grants) == 0 {
		return ""
	}
	return "; the project's settings ask for: " + strings.Join(grants, ", ")
}

// meansPath tells `why ./x` from `why example.com`.
func meansPath(arg, dir string) bool {
	_, err := os.Lstat(dir + "/" + arg)
	return err == nil || strings.HasPrefix(arg, ".") || strings.Contains(arg, "/") && !strings.Contains(arg, "://")
}

func flagArgs(f settings.Flags) []string {
	var args []string
	add := func(name string, values ...string) {
		for _, value := range values {
			args = append(args, "--"+name+"="+value)
		}
	}
	add("settings", f.Settings...)
	add("allow-write", f.AllowWrite...)
	add("deny-write", f.DenyWrite...)
	add("allow-read", f.AllowRead...)
	add("deny-read", f.DenyRead...)
	add("allow-host", f.AllowHosts...)
	add("env", f.PassEnv...)
	if f.Engine != "" {
		add("engine", f.Engine)
	}
	if f.Memory != "" {
		add("memory", f.Memory)
	}
	if f.Processes != 0 {
		add("processes", strconv.Itoa(f.Processes))
	}
	return args
}
