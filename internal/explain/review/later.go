//go:build linux || darwin

package review

import (
	"bytes"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes"
)

// RunLater is a file that commands may write, and that the user is likely to run
// outside the sandbox.
type RunLater struct {
	Path  string `json:"path"`
	Why   string `json:"why"`
	Since int    `json:"since"` // the number of the first command since the last review
}

// runners names the files whose every change is worth a look.
var runners = map[string]string{
	"Makefile": "make runs it", "makefile": "make runs it", "GNUmakefile": "make runs it",
	"justfile": "just runs it", "Justfile": "just runs it",
	".pre-commit-config.yaml": "pre-commit's hook runs what it lists",
	"lefthook.yml":            "lefthook's hooks run what it lists", ".lefthook.yml": "lefthook's hooks run what it lists",
	"lefthook-local.yml": "lefthook's hooks run what it lists",
}

// loaders are variables that make a program run code of their choosing.
var loaders = []string{"BASH_ENV", "ENV", "NODE_OPTIONS", "LD_PRELOAD", "DYLD_INSERT_LIBRARIES", "PYTHONSTARTUP", "PERL5OPT", "RUBYOPT", "JAVA_TOOL_OPTIONS"}

func isEnvFile(name string) bool { return name == ".env" || strings.HasPrefix(name, ".env.") }

// isHuskyScript leaves out husky's own files, which are protected.
func isHuskyScript(file string) bool {
	return strings.Contains(file, "/.husky/") && !strings.Contains(file, "/.husky/_/")
}

func (r *Review) runLater() (files []RunLater) {
	first, edits, err := changes.Open(r.session.Dirs, r.session.Policy).Edits(r.since, func(file string) bool {
		name := path.Base(file)
		return runners[name] != "" || name == "package.json" || isEnvFile(name) || isHuskyScript(file)
	})
	r.warn(err)
	for _, e := range edits {
		if why := whyRun(e); why != "" {
			files = append(files, RunLater{Path: e.Path, Why: why, Since: first})
		}
	}
	return files
}

// whyRun is empty if the edit leaves alone what is run.
func whyRun(e changes.Edit) string {
	name := path.Base(e.Path)
	var what string
	var changed []string
	switch {
	case isHuskyScript(e.Path):
		return "husky's git hooks run it"
	case runners[name] != "":
		return runners[name]
	case e.Unread:
		return "it may start programs, and its content could not be compared"
	case isEnvFile(name):
		what, changed = "it sets ", changedKeys(loadersIn(e.Before), loadersIn(e.After))
	default:
		what, changed = "new or changed scripts: ", changedKeys(scriptsIn(e.Before), scriptsIn(e.After))
	}
	if len(changed) == 0 {
		return ""
	}
	const most = 10
	if len(changed) > most {
		changed = append(changed[:most], "…")
	}
	return what + strings.Join(changed, ", ")
}

func changedKeys(before, after map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(after)), func(key string) bool { return before[key] == after[key] })
}

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\uFEFF")) }

// scriptsIn uses maps, since a struct would also take "Scripts", which npm ignores.
func scriptsIn(data []byte) (scripts map[string]string) {
	var manifest map[string]json.RawMessage
	// What is not JSON runs nothing, and a script of another type leaves the others.
	_ = json.Unmarshal(withoutBOM(data), &manifest)
	_ = json.Unmarshal(manifest["scripts"], &scripts)
	return scripts
}

func loadersIn(data []byte) map[string]string {
	set := map[string]string{}
	for line := range strings.Lines(string(withoutBOM(data))) {
		name, value, _ := strings.Cut(line, "=")
		name, value = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(name), "export ")), strings.TrimSpace(value)
		// Most projects that set ENV mean "production" by it, and a shell wants a path.
		if slices.Contains(loaders, name) && (name != "ENV" || strings.ContainsAny(value, "/.$")) {
			set[name] += value
		}
	}
	return set
}
