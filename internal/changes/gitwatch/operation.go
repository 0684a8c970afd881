package gitwatch

import (
	"path"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// operation is a git command, as far as it can be read from shell text.
type operation struct {
	dir      string
	verb     string
	flags    []string
	operands []string // revisions or paths
}

// operations picks git's from the simple commands that run in dir.
func operations(commands [][]string, dir, home string) (found []operation) {
	for _, words := range commands {
		if words[0] == "cd" && len(words) > 1 {
			dir = fspath.Absolute(words[1], dir, home)
		}
		if path.Base(words[0]) != "git" {
			continue
		}
		o := operation{dir: dir}
		for i := 1; i < len(words); i++ {
			switch word := words[i]; {
			case o.takesValue(word) && i+1 < len(words):
				o.flags = append(o.flags, word)
				if i++; word == "-C" && o.verb == "" {
					o.dir = fspath.Absolute(words[i], o.dir, home)
				}
			case word == "-":
				o.operands = append(o.operands, "@{-1}")
			case word[0] == '-':
				o.flags = append(o.flags, word)
			case strings.ContainsAny(word, "<>"):
			case o.verb == "":
				o.verb = word
			default:
				o.operands = append(o.operands, word)
			}
		}
		found = append(found, o)
	}
	return found
}

func (o operation) takesValue(flag string) bool {
	if o.verb == "clone" {
		return among(flag, "-b --branch -o --origin -c --config --depth --filter --reference")
	}
	return among(flag, "-C -c -b -B -X")
}

func among(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

func (o operation) has(flags string) bool {
	return slices.ContainsFunc(o.flags, func(flag string) bool { return among(flag, flags) })
}

// action is the word after a verb such as "stash".
func (o operation) action() string {
	if len(o.operands) == 0 {
		return ""
	}
	return o.operands[0]
}

// onlyStages reports whether it changes the index and means to leave the files alone.
func (o operation) onlyStages() bool {
	switch o.verb {
	case "reset":
		return !o.has("--hard --keep --merge")
	case "restore":
		return o.has("--staged -S") && !o.has("--worktree -W")
	case "add":
		return o.has("-p --patch -N --intent-to-add -i -e")
	}
	return o.has("--cached") && among(o.verb, "rm apply") || among(o.verb, "update-index read-tree")
}

// checksOut reports whether it may change files in the work tree.
func (o operation) checksOut() bool {
	const verbs = "checkout switch restore reset merge pull rebase cherry-pick revert am stash bisect rm mv"
	return among(o.verb, verbs) && !o.onlyStages() && (o.verb != "stash" || !among(o.action(), "list show drop clear create store"))
}

// isOneStep reports whether it does all or nothing.
func (o operation) isOneStep() bool { return o.verb == "mv" && len(o.operands) == 2 }

// discards reports whether it replaces a file that has uncommitted changes.
func (o operation) discards(file, top string) bool {
	switch o.verb {
	case "reset":
		return o.has("--hard")
	case "stash":
		return len(o.operands) == 0 || among(o.action(), "push save") && !o.has("--")
	case "checkout", "restore", "switch":
		return o.has("-f --force --discard-changes") || o.names(file, top)
	}
	return false
}

// names reports whether one of its operands, taken as a path, holds the file.
func (o operation) names(file, top string) bool {
	return slices.ContainsFunc(o.operands, func(word string) bool {
		if rest, ok := strings.CutPrefix(word, ":/"); ok {
			return policy.Within(file, path.Join(top, rest))
		}
		return policy.Within(file, path.Clean(gitrules.From(o.dir, word)))
	})
}

// destination returns the folder of the work tree that it makes, or "".
func (o operation) destination(home string) string {
	var name string
	switch last := len(o.operands) - 1; {
	case o.verb == "worktree" && o.action() == "add" && last > 0:
		name = o.operands[1]
	case o.verb == "clone" && last > 0, o.verb == "init" && last >= 0:
		name = o.operands[last]
	case o.verb == "init":
		name = "."
	default:
		return ""
	}
	return fspath.Real(fspath.Absolute(name, o.dir, home))
}
