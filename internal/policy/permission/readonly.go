package permission

import (
	"slices"
	"strings"
)

// readOnly reports whether a command only looks at things, which in the
// sandbox needs no allow rule.
func readOnly(words []word) bool {
	name, args := words[0].text, words[1:]
	if listed(name, `: basename cat cd cmp comm cut df diff dirname du echo egrep false fgrep grep head id
		ls nl od paste pwd readlink realpath rev seq sha1sum sha256sum sleep stat tac tail tr true type uname
		wc which whoami`) {
		return true
	}
	switch name {
	case "test", "[", "printf":
		// -v evaluates a subscript, and with it any substitution in one.
		return lacksOptions(args, "-v")
	case "command":
		return len(args) > 0 && listed(args[0].text, "-v -V")
	case "find":
		return findOnlyReads(args)
	case "rg":
		return lacksOptions(args, "--pre --hostname-bin")
	case "sort":
		return lacksOptions(args, "--o --c") && !slices.ContainsFunc(args, func(w word) bool {
			return strings.HasPrefix(w.text, "-") && !strings.HasPrefix(w.text, "--") && strings.Contains(w.text, "o")
		})
	case "git":
		return gitOnlyReads(args)
	}
	return false
}

func findOnlyReads(args []word) bool { return lacksOptions(args, "-exec -ok -delete -fprint -fls") }

func gitOnlyReads(args []word) bool {
	if len(args) == 0 {
		return false
	}
	if listed(args[0].text, "branch tag remote") {
		return !slices.ContainsFunc(args[1:], func(w word) bool {
			return !listed(w.text, "-v -vv -a -r --all --list --show-current")
		})
	}
	return listed(args[0].text, "status log diff show blame shortlog describe rev-parse rev-list ls-files ls-tree") &&
		lacksOptions(args, "--ou --ext")
}

// lacksOptions reports whether no argument starts with one of the prefixes,
// now or after expansion.
func lacksOptions(args []word, prefixes string) bool {
	for _, w := range args {
		mayBeOption := w.known == 0 || w.text[0] == '-'
		globsToOption := w.globs && mayBeOption
		if w.expands || globsToOption {
			return false
		}
		for prefix := range strings.FieldsSeq(prefixes) {
			if strings.HasPrefix(w.text, prefix) {
				return false
			}
		}
	}
	return true
}
