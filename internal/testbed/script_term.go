package testbed

import (
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// scriptTerm drives the script's one terminal.
func scriptTerm(ts *testscript.TestScript, neg bool, args []string) {
	b := Of(ts)
	if neg || len(args) < 2 || b.terminal == nil && args[0] != "start" {
		ts.Fatalf("usage: term start PROGRAM [ARG...], then term expect REGEXP | type KEYS | resize COLSxROWS | exits STATUS")
	}
	switch args[0] {
	case "start":
		b.terminal = b.Terminal(b.command(ts.MkAbs("."), Environ(ts), args[1], args[2:]...))
	case "expect":
		_, err := b.terminal.Screen.expect(args[1])
		ts.Check(err)
	case "type":
		keys, err := strconv.Unquote(`"` + strings.ReplaceAll(args[1], `"`, `\"`) + `"`)
		ts.Check(err)
		b.terminal.Type(keys)
	case "resize":
		cols, rows, _ := strings.Cut(args[1], "x")
		b.terminal.Resize(dimension(ts, cols), dimension(ts, rows))
	case "exits":
		screen := b.terminal.Wait().Stdout
		if end := ending(b.terminal.Cmd.ProcessState); end != args[1] {
			ts.Fatalf("ended with %s:\n%s", end, screen)
		}
		_, err := ts.Stdout().Write([]byte(screen))
		ts.Check(err)
	default:
		ts.Fatalf("unknown: term %s", args[0])
	}
}

func dimension(ts *testscript.TestScript, text string) uint16 {
	n, err := strconv.ParseUint(text, 10, 16)
	ts.Check(err)
	return uint16(n)
}

// Environ returns a script's current environment, which testscript shows only
// to the programs it starts. It empties the script's stdout and stderr.
func Environ(ts *testscript.TestScript) []string {
	file := filepath.Join(Of(ts).Work, ".tmp", "environ")
	ts.Check(ts.Exec(lookPath("probe", searchPath()), "save-environ", file))
	return strings.Split(ts.ReadFile(file), "\x00")
}
