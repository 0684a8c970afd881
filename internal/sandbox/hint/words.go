package hint

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
)

const mostWords = 500

func splitAt(text, separators string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(separators, c) })
}

// Words splits a command line wherever a shell might.
func Words(args []string) []string {
	var words []string
	for _, arg := range args {
		unquoted := strings.NewReplacer(`"`, "", "'", "").Replace(arg)
		words = append(words, arg)
		words = append(words, splitAt(arg, `"'`)...)
		words = append(words, splitAt(unquoted, " \t\n;|&<>()`=@,")...)
		words = append(words, splitAt(arg, " \t\n\"';|&<>()`=@,")...)
		if len(words) >= mostWords {
			return words[:mostWords]
		}
	}
	return words
}

// paths reads each word as a path.
func (c *Command) paths(words []string) []string {
	var resolver fspath.Resolver
	var paths []string
	for _, word := range words {
		for _, variable := range [...]string{"$HOME/", "${HOME}/"} {
			if rest, ok := strings.CutPrefix(word, variable); ok {
				word = "~/" + rest
			}
		}
		if path, _ := resolver.Resolve(fspath.Absolute(word, c.Dir, c.Dirs.Home)); !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// namedPaths returns the paths that the command line may mean.
func (c *Command) namedPaths() []string {
	c.parsed.Do(func() { c.named = c.paths(Words(c.Args)) })
	return c.named
}

func among(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

// simpleCommands splits shell text into the words of each simple command, from
// its program on. Quoting is ignored, so the text after `sh -c` is split too.
func simpleCommands(text string) [][]string {
	const wrappers = "! { if then else elif while until do time env exec command sudo nice nohup timeout xargs sh bash zsh dash"
	var commands [][]string
	for _, part := range splitAt(text, "\n;|&()`") {
		words := splitAt(part, " \t\"'")
		start := slices.IndexFunc(words, func(word string) bool {
			isOption := strings.ContainsAny(word[:1], "-<>0123456789")
			return !isOption && !strings.Contains(word, "=") && !among(filepath.Base(word), wrappers)
		})
		if i := slices.Index(words, "sudo"); i >= 0 && (i < start || start < 0) {
			commands = append(commands, words[i:i+1])
		}
		if start >= 0 && words[start][0] != '#' {
			commands = append(commands, words[start:])
		}
	}
	return commands
}

// isUtility reports whether a program uses nothing but its arguments, so that
// the files it names are data and the project's code has no part in its failure.
func isUtility(program string) bool {
	return among(filepath.Base(program), `[ [[ : } awk basename case cat cd chmod cmp cp curl cut date df diff dirname done du echo
		egrep esac exit export false fd fi file find for git grep head jq kill ln ls mkdir mktemp mv printf ps pwd readlink realpath
		rg rm rmdir sed set sleep sort stat tail tar tee test touch tr tree true type uniq unzip wait wc wget which`)
}
