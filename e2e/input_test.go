package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func TestGateRefusesDeepNesting(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	nested := func(levels int) string {
		return strings.Repeat("echo $(", levels) + "echo core" + strings.Repeat(")", levels)
	}
	const denyRm = `--settings={"permissions":{"deny":["Bash(rm *)"]}}`
	b.Deadbolt("gate", denyRm, "-c", nested(64)).OK().Out("^core$")
	b.Deadbolt("gate", denyRm, "-c", nested(15000)).Exits(126).Err("nested more than 64 levels")
	u := connectMCP(b, newProtocol, nil, "mcp", denyRm)
	u.expect(u.shell(nested(15000)), false, "nested more than 64 levels")
	u.expect(u.shell(nested(2)), true, "core")
}

func TestMCPAnswersMalformedLines(t *testing.T) {
	t.Parallel()
	const parseError, invalid = `"id":null,"error":\{"code":-32700`, `"error":\{"code":-32600`
	const ping = `{"jsonrpc":"2.0","id":"p","method":"ping"}`
	for version, batchAnswer := range map[string]string{"2025-03-26": `^\[.*"result"`, oldProtocol: invalid + ".*no batches"} {
		b := testbed.New(t)
		cmd := b.Command("deadbolt", "mcp")
		requests, err := cmd.StdinPipe()
		testbed.Must(t, err)
		p := b.Start(cmd)
		for _, exchange := range [][2]string{
			{"garbage", parseError},
			{`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"` + version + `","capabilities":{},"clientInfo":{"name":"t"}}}`, "serverInfo"},
			{`{"jsonrpc":"2.0","id":1,`, parseError},
			{ping + ping, parseError},
			{strings.Repeat("[", 1<<20), parseError},
			{"\xff\x00", parseError},
			{`{"jsonrpc":"1.0","id":7,"method":"ping"}`, `"id":7,` + invalid},
			{`{"jsonrpc":"2.0","id":{},"method":"ping"}`, `"id":null,` + invalid},
			{"42", invalid},
			{"null", invalid},
			{"[]", invalid},
			{"[1]", invalid},
			{"[" + ping + "," + ping + "]", invalid},
			{`[{"jsonrpc":"2.0","id":"b","method":"ping"}]`, batchAnswer},
			{`"` + strings.Repeat("x", 17<<20) + `"`, invalid + ".*longer than 16 MiB"},
			{"\r\n\n " + ping + " \r", `"id":"p","result"`},
		} {
			_, err := fmt.Fprintln(requests, exchange[0])
			testbed.Must(t, err)
			p.Stdout.Expect(exchange[1] + ".*\n")
		}
		requests.Close()
		p.Wait().OK()
	}
}

func TestSettingsMessagesCutHugeText(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	for _, document := range []string{
		`{"sandbox":{"HUGE":1}}`,
		`{"sandbox":{"HUGE":1,"HUGE":2}}`,
		`{"sandbox":{"enabled":"HUGE"}}`,
		`{"sandbox":{"network":{"allowedDomains":["HUGE"]}}}`,
		`{"sandbox":{"credentials":{"files":[{"HUGE":1}]}}}`,
		`{"sandbox":HUGE}`,
		`{"permissions":{"deny":["Read(HUGE"]}}`,
	} {
		file := b.Write("~/huge.json", strings.ReplaceAll(document, "HUGE", strings.Repeat("k", 1<<20)))
		for _, args := range [][]string{{"run", "--settings", file, "true"}, {"status", "--settings", file}} {
			r := b.Deadbolt(args...)
			if said := r.Stdout + r.Stderr; len(said) > 16<<10 || !strings.Contains(said, "huge.json") {
				t.Errorf("%s said %d bytes of %s: %.200s", args[0], len(said), document, said)
			}
		}
	}
}
