package hint

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// byWalks finds the hidden paths in the project's folders that the command packs or copies.
func (e *evidence) byWalks(g *guesses) {
	for _, words := range e.commands {
		folders := e.Command.paths(walked(words[:min(len(words), mostWords)]))
		if len(folders) == 0 {
			continue
		}
		hidden := slices.Clone(e.policy.Matches)
		for _, rule := range e.policy.Files.DenyRead {
			if rule.Glob == "" && rule.Role != policy.RoleOwn {
				hidden = append(hidden, rule.Base)
			}
		}
		for _, path := range hidden {
			inFolder := slices.ContainsFunc(folders, func(folder string) bool { return policy.Within(path, folder) })
			if inFolder && policy.Within(path, e.Dirs.Project) {
				g.add(path, filepath.Base(words[0])+" reads the folder that holds it")
			}
		}
	}
}

// walked returns the words that may name what a simple command reads in full.
func walked(words []string) []string {
	operands := slices.DeleteFunc(slices.Clone(words[1:]), func(word string) bool { return word[0] == '-' || strings.ContainsAny(word, "<>") })
	if len(operands) == 0 {
		return nil
	}
	switch program := filepath.Base(words[0]); {
	case among(program, "cp rsync"):
		return operands[:len(operands)-1]
	case program == "zip", program == "tar" && strings.HasPrefix(strings.TrimLeft(words[1], "-"), "c"):
		return operands
	case among(program, "npm pnpm yarn") && operands[0] == "pack":
		return []string{"."}
	}
	return nil
}
