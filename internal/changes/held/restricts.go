//go:build linux

package held

import (
	"path"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// restrictingWords appear in the keys by which agents' settings forbid or check things.
var restrictingWords = []string{"deny", "denied", "disable", "disallow", "exclude", "forbid", "hooks", "sandbox"}

func isRestricting(text string) bool {
	text = strings.ToLower(text)
	return text == "ask" || slices.ContainsFunc(restrictingWords, func(word string) bool { return strings.Contains(text, word) })
}

// lostRestrictions lists what old forbids and next does not.
func (s *Store) lostRestrictions(path string, old, next *File) []string {
	if strings.HasPrefix(s.what(path), "editor") {
		return nil
	}
	kept := map[string]bool{}
	for _, rule := range restrictions(path, next) {
		kept[rule] = true
	}
	return slices.DeleteFunc(restrictions(path, old), func(rule string) bool { return kept[rule] })
}

// loosensSandbox reports whether a settings file of deadbolt's would lose a rule. Even
// the user's own older version must then wait: any command can check it out.
func (s *Store) loosensSandbox(path string, old, next *File) bool {
	v := s.rules.Write(path)
	isRule := func(lost string) bool {
		return strings.HasPrefix(lost, ".sandbox.") || strings.HasPrefix(lost, ".permissions.")
	}
	return !v.Allowed() && v.Rule != nil && v.Rule.Role == policy.RoleOwn && slices.ContainsFunc(s.lostRestrictions(path, old, next), isRule)
}

// restrictions lists what a settings file forbids, and so what is lost with it. It
// errs towards too much.
func restrictions(file string, f *File) []string {
	switch ext := path.Ext(file); {
	case f == nil:
		return nil
	case strings.HasSuffix(ext, "ignore"):
		return strings.Fields(string(f.Data))
	case !slices.Contains([]string{".json", ".jsonc", ".toml", ".yaml", ".yml", ".rules"}, ext):
		return nil
	}
	if document, err := jsonc.Parse(f.Data); err == nil {
		return appendRestrictions(nil, "", document, false)
	}
	return slices.DeleteFunc(strings.Split(string(f.Data), "\n"), func(line string) bool { return !isRestricting(line) })
}

func appendRestrictions(found []string, key string, n *jsonc.Node, restricting bool) []string {
	if n == nil {
		return found
	}
	if n.Kind != jsonc.Object && n.Kind != jsonc.List {
		if restricting || n.Text == "deny" || n.Text == "ask" {
			found = append(found, key+"="+n.Text)
		}
		return found
	}
	for _, item := range n.Items {
		inherits := restricting && !strings.HasPrefix(item.Name, "allow")
		found = appendRestrictions(found, key+"."+item.Name, item, inherits || isRestricting(item.Name))
	}
	return found
}
