package launch

import (
	"slices"
	"strings"
)

// Env is a list of NAME=value in which the last assignment wins.
type Env []string

// Lookup returns a variable, and whether it is set.
func (e Env) Lookup(name string) (string, bool) {
	for _, entry := range slices.Backward(e) {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value, true
		}
	}
	return "", false
}

// Get returns a variable, or nothing.
func (e Env) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// Without returns a copy that lacks the variables.
func (e Env) Without(names ...string) Env {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
}

// With returns a copy in which the variables are set.
func (e Env) With(values map[string]string) Env {
	for name, value := range values {
		e = append(e.Without(name), name+"="+value)
	}
	return e
}
