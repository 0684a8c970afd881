//go:build linux || darwin

package held

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// A git config goes on changing in harmless ways while a change to it waits. So what
// is held is each key with its new values, and not the file.

func (c *Change) values() []string {
	values := strings.Split(string(c.data), "\x00")
	return values[:len(values)-1]
}

func joinValues(values []string) []byte {
	var data []byte
	for _, v := range values {
		data = append(append(data, v...), 0)
	}
	return data
}

// changedKeys lists the keys whose values differ.
func changedKeys(old, next map[string][]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(next))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return slices.Equal(old[key], next[key]) })
}

// withSetting returns a config with one key changed. Git makes the edit, on a private
// copy, so that comments and layout stay as git would leave them.
func (s *Store) withSetting(config []byte, key string, values []string) ([]byte, error) {
	file := s.folder.Path("config.new")
	defer os.Remove(file)
	os.Remove(file + ".lock") // from a crash
	if err := os.WriteFile(file, config, 0o600); err != nil {
		return nil, err
	}
	edits := [][]string{{"--unset-all", "--", key}}
	for i, value := range values {
		if i == 0 {
			edits[0] = []string{"--replace-all", "--", key, value}
		} else {
			edits = append(edits, []string{"--add", "--", key, value})
		}
	}
	for _, edit := range edits {
		if _, err := s.git.Output("", "", append([]string{"config", "--file", file}, edit...)...); err != nil {
			return nil, err
		}
	}
	next, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	after := gitrules.Values(next)
	if !slices.Equal(changedKeys(gitrules.Values(config), after), []string{key}) || !slices.Equal(after[key], values) {
		return nil, errors.New("git would not set exactly what was shown")
	}
	return next, nil
}
