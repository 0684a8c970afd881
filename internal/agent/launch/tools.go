package launch

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// Action is what a hook tells its agent, in the words that all of them use.
type Action string

// The actions.
const (
	Pass  Action = "" // the agent decides as usual
	Allow Action = "allow"
	Ask   Action = "ask"
	Deny  Action = "deny"
)

// Verdict is the answer about one tool call.
type Verdict struct {
	Action Action       `json:"action"`
	Reason string       `json:"reason"`
	Input  Input        `json:"input,omitempty"` // in place of the call's own
	Shown  string       `json:"shown"`           // the command, for a question
	Cause  policy.Cause `json:"-"`               // where a rule about writing has decided
}

// Use is what a tool does with the places that it is given.
type Use uint8

// The uses.
const (
	Reads    Use = iota // a file, or the names in a folder
	Searches            // all that is below a folder, by default the working directory
	Greps               // the same, with the rg on PATH if ConfineSearch has put one there
	Writes
	Patches // the files that a patch names
	Fetches // the URLs in a text
	Runs    // a shell command
)

// Tool is one of an agent's own tools, which work outside the sandbox.
type Tool struct {
	Use    Use
	Fields []string // of its input; each holds a string or a list of them
}

// Input is the arguments of a tool call.
type Input map[string]json.RawMessage

// Strings returns what the fields hold.
func (in Input) Strings(fields ...string) ([]string, error) {
	var all []string
	for _, field := range fields {
		var one string
		var many []string
		switch raw := in[field]; {
		case raw == nil:
		case json.Unmarshal(raw, &one) == nil:
			all = append(all, one)
		case json.Unmarshal(raw, &many) == nil:
			all = append(all, many...)
		default:
			return nil, fmt.Errorf("%q in the tool's input is not text", field)
		}
	}
	return slices.DeleteFunc(all, func(s string) bool { return s == "" }), nil
}

func (in Input) with(field, text string) Input {
	changed := maps.Clone(in)
	changed[field] = JSON(text)
	return changed
}

// Judge applies the sandbox's rules to a call of tool in the folder dir.
func (l *Launch) Judge(tool Tool, in Input, dir string) (Verdict, error) {
	values, err := in.Strings(tool.Fields...)
	if err != nil {
		return Verdict{}, err
	}
	s, err := l.Load()
	if err != nil {
		return Verdict{}, err
	}
	switch tool.Use {
	case Fetches:
		return judgeURLs(s, values)
	case Patches:
		values = patchedFiles(strings.Join(values, "\n"))
	case Searches, Greps:
		if len(values) == 0 {
			values = []string{dir}
		}
		values = append(values, aboveWildcards(values)...)
	case Reads, Writes, Runs:
	}
	files := l.Files(s)
	var worst Verdict
	for _, value := range values {
		for _, path := range readings(s, value, dir) {
			switch v := files.judge(tool.Use, path); {
			case v.Action == Deny:
				return v, nil
			case v.Action == Ask && worst.Action == Pass:
				worst = v
			}
		}
	}
	return worst, nil
}

// aboveWildcards returns the folder that a search starts in, for each name that may be
// a pattern.
func aboveWildcards(names []string) (folders []string) {
	for _, name := range names {
		if i := strings.IndexAny(name, "*?[{(!"); i >= 0 {
			folders = append(folders, filepath.Dir(name[:i]))
		}
	}
	return folders
}

// readings returns the paths that agents take a name for. They differ in what they
// trim, and in whether ".." is applied before a link is followed.
func readings(s *sandbox.Project, name, dir string) []string {
	var paths []string
	trimmed := strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(name), "@"), "file://")
	for _, path := range []string{name, trimmed} {
		path = fspath.Absolute(path, dir, s.Dirs.Home)
		paths = append(paths, filepath.Clean(path))
		if strings.Contains(path, "/../") {
			paths = append(paths, path)
		}
	}
	return slices.Compact(paths)
}

// patchedFiles reads the format of OpenAI's apply_patch tool.
func patchedFiles(patch string) (names []string) {
	header := regexp.MustCompile(`(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)$`)
	for _, match := range header.FindAllStringSubmatch(patch, -1) {
		names = append(names, strings.TrimSpace(match[1]))
	}
	return names
}
