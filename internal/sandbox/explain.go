package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// explainExit adds what the engine could not report as it happened.
func (r *Run) explainExit(exit engine.Exit, failed bool) {
	if n := len(exit.Leftover); n > 0 {
		const most = 5
		names := slices.Compact(slices.Clone(exit.Leftover))
		noun := "process"
		if n > 1 {
			noun = "processes"
		}
		r.report.Notice(fmt.Sprintf("stopped %d background %s when the command ended: %s", n, noun, strings.Join(names[:min(len(names), most)], ", ")))
	}
	if !failed {
		return
	}
	words := commandWords(r.command.written())
	r.explainReads(words)
	explainPlatform(r, exit, words)
}

// commandWords splits a command line wherever a shell might. It is a guess, and
// only ever leads to an explanation.
func commandWords(args []string) []string {
	const most = 500
	var words []string
	for _, arg := range args {
		words = append(words, arg)
		words = append(words, strings.FieldsFunc(arg, func(c rune) bool { return c == '"' || c == '\'' })...)
		unquoted := strings.NewReplacer(`"`, "", "'", "").Replace(arg)
		words = append(words, strings.FieldsFunc(unquoted, func(c rune) bool { return strings.ContainsRune(" \t\n;|&<>()`=@,", c) })...)
		words = append(words, strings.FieldsFunc(arg, func(c rune) bool { return strings.ContainsRune(" \t\n\"';|&<>()`=@,", c) })...)
	}
	return words[:min(len(words), most)]
}

// explainReads names the hidden files that the command line mentions. Reads are
// never stopped for a look, so the engine does not know of them.
func (r *Run) explainReads(words []string) {
	home := r.session.Site.Home
	matcher := policy.NewMatcher(r.spec.Policy.Files, false)
	var paths fspath.Resolver
	seen := map[string]bool{}
	for _, word := range words {
		for _, prefix := range [...]string{"~/", "$HOME/", "${HOME}/"} {
			if rest, ok := strings.CutPrefix(word, prefix); ok {
				word = home + "/" + rest
			}
		}
		if !filepath.IsAbs(word) {
			word = r.spec.Dir + "/" + word
		}
		path, _ := paths.Resolve(word)
		if _, replaced := r.spec.Replace[path]; seen[path] || replaced {
			continue
		}
		seen[path] = true
		if v := matcher.Read(path); !v.Allowed() && exists(path) {
			r.report.AddOnce(report.ForPath(report.KindRead, path, home, v))
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
