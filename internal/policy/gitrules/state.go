package gitrules

import (
	"slices"
	"strings"
)

const (
	rebaseTodo     = "rebase-merge/git-rebase-todo"
	rebaseStrategy = "rebase-merge/strategy"
	pickOptions    = "sequencer/opts"
)

// Operations lists the files in a git folder through which an unfinished rebase
// or cherry-pick can name a program.
func Operations() []string { return []string{rebaseTodo, rebaseStrategy, pickOptions} }

// ProgramIn returns the programs that one of those files names, or "".
func ProgramIn(file string, content []byte) string {
	var programs, strategies []string
	switch file {
	case rebaseTodo:
		for line := range strings.Lines(string(content)) {
			if words := strings.Fields(line); len(words) > 1 && (words[0] == "exec" || words[0] == "x") {
				programs = append(programs, strings.Join(words[1:], " "))
			}
		}
	case rebaseStrategy:
		strategies = []string{strings.TrimSpace(string(content))}
	case pickOptions:
		strategies = Values(content)["options.strategy"]
	}
	for _, name := range strategies {
		if !slices.Contains([]string{"", "ort", "recursive", "resolve", "octopus", "ours", "subtree"}, name) {
			programs = append(programs, "git-merge-"+name)
		}
	}
	slices.Sort(programs)
	return strings.Join(slices.Compact(programs), "; ")
}

// LeavesWorkTree reports whether a path in an index leads out of the work tree, or
// into a git folder.
func LeavesWorkTree(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if name == ".." || strings.EqualFold(name, ".git") {
			return true
		}
	}
	return strings.HasPrefix(path, "/")
}
