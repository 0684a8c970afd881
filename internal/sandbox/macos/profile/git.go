package profile

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/sbpl"
)

// The policy names the files of the project's own repository. These protect
// every other outside the private folders. Seatbelt cannot check what is written
// to a config file, so they also keep a repository from being made.
var gitFiles = `/\.git(/modules(/[^/]+)+|/worktrees/[^/]+)?/(` + gitNames() + `)(/|$)`

// A folder moved to one of these would bring its own hooks.
const gitFolders = `/\.git(/(modules|worktrees)(/[^/]+)?)?$`

func gitNames() string {
	var names []string
	for _, n := range gitrules.NamesIn(gitrules.Common) {
		names = append(names, regexp.QuoteMeta(n.Name))
	}
	return strings.Join(names, "|")
}

// InRepository reports whether the profile for p refuses to write the path
// because it is a part of some repository.
func InRepository(p *policy.Policy, path string) bool {
	return p.MacOSClosesRepositories() && isGitPath(path)
}

func isGitPath(path string) bool {
	path = policy.Fold(path)
	return strings.Contains(path, "/.git") && regexp.MustCompile(gitFiles+"|"+gitFolders).MatchString(path)
}

func (f *fileRules) writeRepositories(w *sbpl.Writer) {
	w.Comment("Repositories at any depth")
	files, folders := sbpl.Match("regex", anyCase(gitFiles)), sbpl.Match("regex", anyCase(gitFolders))
	for _, r := range f.allowWrite {
		// An exact entry lifts the protection, as it does a listed one.
		if r.origin.Glob == "" && r.origin.Role == policy.RoleListed && isGitPath(r.dir()+"/") {
			files = sbpl.All(files, sbpl.Not(r.covering(narrow)))
		}
	}
	w.Deny("file-write*", sbpl.All(sbpl.Any(files, folders), f.public()))
	var names []string
	for name := range strings.SplitSeq(gitNames()+"|modules|worktrees", "|") {
		names = append(names, lookalike(anyCase(name)))
	}
	inRepository := anyCase(`/\.git(/modules(/[^/]+)+|/worktrees/[^/]+)?`)
	w.Deny("file-write-create", sbpl.All(endsInLookalike(inRepository, names), f.public()))
}

func anyCase(re string) string {
	var folded strings.Builder
	for _, r := range re {
		if unicode.IsLetter(r) {
			folded.WriteString(runeRegex(r, wide))
		} else {
			folded.WriteRune(r)
		}
	}
	return folded.String()
}
