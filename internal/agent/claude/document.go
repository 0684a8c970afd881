package claude

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
)

// object is a JSON object in Claude Code's settings. Members that deadbolt does
// not know pass through it unchanged.
type object map[string]json.RawMessage

func parseObject(name string, data []byte) (object, error) {
	plain, err := jsonc.Standardize(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a JSON object: %w", name, err)
	} else if plain == nil {
		return object{}, nil
	}
	var o object
	if json.Unmarshal(plain, &o) != nil || o == nil {
		return nil, fmt.Errorf("%s is not a JSON object", name)
	}
	return o, nil
}

func readObject(path string) (object, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseObject(path, data)
}

// member decodes o[key]; one that is missing gives the zero value.
func member[T any](o object, key string) (T, error) {
	var value T
	if o[key] != nil && json.Unmarshal(o[key], &value) != nil {
		return value, fmt.Errorf("%q has the wrong type", key)
	}
	return value, nil
}

// child is member for an object that the caller may add to.
func (o object) child(key string) (object, error) {
	child, err := member[object](o, key)
	if child == nil {
		child = object{}
	}
	return child, err
}

// encode is for strings and this package's own types, which always encode.
func encode[T any](value T) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// env returns the variables that the settings set. Claude Code takes a number
// or a boolean as its text, and skips a file whose env is no object.
func (o object) env() map[string]string {
	members, _ := o.child("env")
	values := make(map[string]string, len(members))
	for name, raw := range members {
		text, err := member[string](members, name)
		if err != nil {
			text = string(raw)
		}
		values[name] = text
	}
	return values
}

// rules returns one list of permission rules in a form that means the same in
// any file: in Read and Edit rules, "/x" is relative to the folder anchor.
func (o object) rules(list, anchor string) ([]string, error) {
	permissions, err := o.child("permissions")
	if err != nil {
		return nil, err
	}
	rules, err := member[[]string](permissions, list)
	literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)
	for i, rule := range rules {
		tool, path, _ := strings.Cut(rule, "(")
		if (tool == "Read" || tool == "Edit") && strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
			rules[i] = tool + "(/" + literal.Replace(strings.TrimSuffix(anchor, "/")) + path
		}
	}
	return rules, err
}
