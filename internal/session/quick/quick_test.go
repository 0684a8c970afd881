//go:build linux || darwin

package quick

import (
	"fmt"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/shell"
)

func TestParse(t *testing.T) {
	for line, want := range map[string]string{
		"deadbolt run ls -l":                   "env [ls -l]",
		"deadbolt run -- -ls":                  "env [-ls]",
		"deadbolt run --session a ls -c x":     "a [ls -c x]",
		"deadbolt run --session=a -c ls":       "a [" + shell.Find() + " -c -- ls]",
		"deadbolt run --session a -c ls -q":    "",
		"deadbolt run --session a --session b": "",
		"deadbolt run --session ../a ls":       "",
		"deadbolt run --session= ls":           "",
		"deadbolt run --session a":             "",
		"deadbolt run --session":               "",
		"deadbolt run --deny-read x ls":        "",
		"deadbolt run cat /dev/fd/63":          "",
		"deadbolt gate -c ls":                  "",
		"/usr/bin/srt run ls":                  "",
		"/state/deadbolt-claude-shell run ls":  "",
	} {
		var got string
		if name, args := parse(strings.Fields(line), "env"); len(args) > 0 {
			got = fmt.Sprint(name, " ", args)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
