package claude

import (
	"os"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
)

// object is a JSON object in Claude Code's settings. Members that deadbolt does
// not know pass through it unchanged.
type object = launch.Document

func readObject(path string) (object, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return launch.ParseDocument(path, data)
}

// envOf returns the variables that the settings set. Claude Code takes a number
// or a boolean as its text, and skips a file whose env is no object.
func envOf(o object) map[string]string {
	members, _ := o.Child("env")
	values := make(map[string]string, len(members))
	for name, raw := range members {
		text, err := launch.Member[string](members, name)
		if err != nil {
			text = string(raw)
		}
		values[name] = text
	}
	return values
}

// rulesOf returns one list of permission rules in a form that means the same in
// any file: in Read and Edit rules, "/x" is relative to the folder anchor.
func rulesOf(o object, list, anchor string) ([]string, error) {
	permissions, err := o.Child("permissions")
	if err != nil {
		return nil, err
	}
	rules, err := launch.Member[[]string](permissions, list)
	literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)
	for i, rule := range rules {
		tool, path, _ := strings.Cut(rule, "(")
		namesFiles := tool == "Read" || tool == "Edit"
		if namesFiles && strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
			rules[i] = tool + "(/" + literal.Replace(strings.TrimSuffix(anchor, "/")) + path
		}
	}
	return rules, err
}
