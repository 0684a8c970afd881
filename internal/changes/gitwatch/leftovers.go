package gitwatch

import (
	"io/fs"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// leftovers is what git obeys in its folder and no engine checks as it is written.
type leftovers struct {
	index    fs.FileInfo
	warnings []string
}

// Inspect returns a line for each danger that has appeared since Begin or the last call.
func (w *Watch) Inspect() (lines []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.repo.Top == "" {
		return nil
	}
	old, now := w.seen, w.survey()
	w.seen = now
	// A command can set the modification time back. Sys has the change time too.
	if now.index != nil && (old.index == nil || !reflect.DeepEqual(old.index.Sys(), now.index.Sys())) {
		lines = w.inspectIndex()
	}
	for _, warning := range now.warnings {
		if !slices.Contains(old.warnings, warning) {
			lines = append(lines, warning)
		}
	}
	return lines
}

func (w *Watch) survey() leftovers {
	l := leftovers{}
	if info, err := os.Stat(w.repo.GitDir + "/index"); err == nil {
		l.index = info
	}
	for _, state := range gitrules.Operations() {
		file := w.repo.GitDir + "/" + state
		if program := gitrules.ProgramIn(state, repo.Disk("").Read(file)); program != "" {
			l.warnings = append(l.warnings, "if you continue the operation that is unfinished in "+w.repo.Top+
				" outside the sandbox, git runs "+report.Quote(report.Shorten(program))+": look at "+file+" first")
		}
	}
	if !w.guarded {
		for _, link := range links(w.repo.Common, gitrules.IsStorage, new(maxLinks)) {
			l.warnings = append(l.warnings, link+" is a link, and your git would write to wherever it leads: remove it unless you made it")
		}
	}
	return l
}

const maxLinks = 100

// links lists those in dir, and at any depth in the folders there that enter accepts.
func links(dir string, enter func(name string) bool, budget *int) (found []string) {
	entries, _ := os.ReadDir(dir) // git cannot use what cannot be listed
	for _, e := range entries {
		file := dir + "/" + e.Name()
		// Git puts a loose object in place by name, and follows no link there.
		loose := len(e.Name()) == 2 && path.Base(dir) == "objects"
		switch {
		case *budget <= 0:
		case e.Type() == fs.ModeSymlink:
			if target, _ := os.Readlink(file); !gitrules.IsOwnLink(e.Name(), target) {
				found, *budget = append(found, file), *budget-1
			}
		case e.IsDir() && !loose && enter(policy.Fold(e.Name())):
			found = append(found, links(file, func(string) bool { return true }, budget)...)
		}
	}
	return found
}

// inspectIndex looks for a path that git would never have added. Git checks none
// when it reads the index, and `git restore .` would write it.
func (w *Watch) inspectIndex() []string {
	file := w.repo.GitDir + "/index"
	index, err := w.readIndex("index")
	if err == nil && strings.Trim(index.Shared, "0") != "" {
		own := index.Entries
		if index, err = w.readIndex("sharedindex." + index.Shared); err == nil {
			index.Entries = append(index.Entries, own...)
		}
	}
	if err != nil {
		return []string{file + " could not be checked: " + err.Error()}
	}
	for _, e := range index.Entries {
		if !gitrules.LeavesWorkTree(e.Path) {
			continue
		}
		line := file + " listed " + report.Shorten(e.Path) + ", which your git would have written outside the work tree"
		if err := os.Rename(file, file+".refused"); err != nil {
			return []string{line + ": remove the index, then rebuild it with git reset"}
		}
		return []string{line + ". It is kept as " + file + ".refused; to rebuild the index: git reset"}
	}
	return nil
}
