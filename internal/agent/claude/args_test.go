package claude

import (
	"reflect"
	"strings"
	"testing"
)

func TestParseArguments(t *testing.T) {
	for _, c := range []struct {
		args []string
		want arguments
	}{
		{nil, arguments{}},
		{[]string{"--settings", "a.json", "-p", "--settings=b.json", "hi"},
			arguments{rest: []string{"-p", "hi"}, settings: "b.json", print: true}},
		{[]string{"--add-dir", "a", "b", "--add-dir=c", "hi"},
			arguments{rest: []string{"--add-dir", "a", "b", "--add-dir=c", "hi"}, addDirs: []string{"a", "b", "c"}}},
		{[]string{"--allowedTools", "Bash(echo a, b) Edit,Read", "--disallowed-tools=Bash(rm *)"}, arguments{
			rest:  []string{"--allowedTools", "Bash(echo a, b) Edit,Read", "--disallowed-tools=Bash(rm *)"},
			allow: []string{"Bash(echo a, b)", "Edit", "Read"}, deny: []string{"Bash(rm *)"}}},
		{[]string{"--", "--bare", "-p"}, arguments{rest: []string{"--", "--bare", "-p"}}},
	} {
		if got, err := parseArguments(c.args); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%q: got %+v, %v; want %+v", c.args, got, err, c.want)
		}
	}
}

func TestParseArgumentsRefuses(t *testing.T) {
	for line, want := range map[string]string{
		"--settings":                  "needs a file",
		"--settings=":                 "needs a file",
		"--name -- --settings a.json": "must come before",
		"-p --bare":                   "turns off the hook",
		"attach 1":                    "elsewhere",
		"--tmux=classic":              "elsewhere",
	} {
		if _, err := parseArguments(strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
