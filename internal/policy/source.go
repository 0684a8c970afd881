package policy

import (
	"fmt"
	"strings"
)

// Scope says whose rule something is. A larger scope outranks a smaller one.
type Scope uint8

// The scopes, lowest first.
const (
	ScopeBuiltIn Scope = iota
	ScopeUser
	ScopeProject
	ScopeRemembered
	ScopeFlag
	ScopeManaged
)

func (s Scope) String() string {
	return [...]string{"built-in", "user", "project", "remembered", "flag", "managed"}[s]
}

// Source is where a rule or setting came from. The zero value means built in.
type Source struct {
	Scope Scope
	File  string // empty for flags and built-in rules
	Line  int
	Key   string // the setting, the flag, or what a built-in rule is for
}

// String gives "file:line", or the scope where there is no file.
func (s Source) String() string {
	switch {
	case s.File != "" && s.Line > 0:
		return fmt.Sprintf("%s:%d", s.File, s.Line)
	case s.File != "":
		return s.File
	case strings.HasPrefix(s.Key, "-"):
		return "command line"
	}
	return s.Scope.String()
}

// Setting is a scalar together with the place that set it.
type Setting[T comparable] struct {
	Value  T
	Source Source
}

// Entry is one string of a list together with the place that listed it.
type Entry = Setting[string]
