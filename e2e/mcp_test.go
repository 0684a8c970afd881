package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
	"github.com/deadbolt-sandbox/deadbolt/internal/testbed/mockapi"
)

func TestMCPShell(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Write("~/.ssh/id_ed25519", "dummy key")
	u := connectMCP(b, newProtocol, nil, "mcp", "--allow-host", "flag.example.test")

	r := u.expect(u.shell("echo out; echo err >&2; cat; exit 3"), false, `^out\nerr\nexit status 3\n$`)
	if r.Output != "out\nerr\n" || r.ExitCode != 3 || !r.Sandboxed {
		t.Errorf("%+v", r)
	}
	u.expect(u.shell("true\nno-such-program"), false, `line 2: no-such-program`)
	u.expect(u.shell(`printf 'a\377b'`), true, "a\uFFFDb")
	r = u.expect(u.shell("seq 500000"), true, `(?s)^1\n2\n.*bytes left out.*\n500000\n$`)
	if len(r.text) > 31_000 || r.OmittedBytes < 3_000_000 {
		t.Errorf("kept %d bytes and left out %d", len(r.text), r.OmittedBytes)
	}
	r = u.expect(u.shell("cat ~/.ssh/id_ed25519"), false, `blocked read of .*id_ed25519`)
	if len(r.Denials) != 1 || r.Denials[0].Kind != "read" || r.Denials[0].Target != b.Path("~/.ssh/id_ed25519") || r.Denials[0].Fix == "" {
		t.Errorf("denials: %+v", r.Denials)
	}
	u.expect(u.shell("deadbolt status"), true, `flag\.example\.test`)
	u.expect(u.shell(""), false, "command is empty")
	u.expect(u.call(shellInput{Command: "true", Timeout: -1}), false, "timeout is in milliseconds")
	u.expect(u.shell("echo "+strings.Repeat("a", 200_000)), false, "the limit is")
	u.expect(u.shell("echo \x00"), false, "NUL byte")
}

func TestMCPDirectoryLastsAndGrantsNothing(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Write("~/.ssh/id_ed25519", "dummy key")
	u := connectMCP(b, newProtocol, nil, "mcp")

	u.expect(u.shell("mkdir 'a b' && cd 'a b' && false"), false, "")
	if r := u.expect(u.shell("touch here ../up"), true, ""); r.Directory != b.Path("a b") || !b.Exists("a b/here") || !b.Exists("up") {
		t.Errorf("%+v", r)
	}
	u.expect(u.shell("cd ~"), true, "")
	u.expect(u.shell("pwd; touch planted"), false, regexp.QuoteMeta(b.Home))
	if b.Exists("~/planted") {
		t.Error("cd made the home folder writable")
	}

	// The grant is the project's, and the path is relative to where the agent is.
	u.says("yes")
	b.Write("~/notes/old", "")
	u.expect(u.shell("deadbolt allow write notes"), true, "", "deadbolt allow write notes")
	u.expect(u.shell("touch notes/new"), true, "")

	u.expect(u.shell(`mkdir "$PROJECT/gone" && cd "$PROJECT/gone"`), true, "")
	testbed.Must(t, os.Remove(b.Path("gone")))
	u.expect(u.shell("pwd"), true, regexp.QuoteMeta(b.Project)+`\n.*cannot go back`)
	u.expect(u.shell("trap - EXIT; echo ~/.ssh >&9"), true, "")
	u.expect(u.shell("cat id_ed25519"), false, `No such file(?s).*cannot go back`)
}

func TestMCPEscape(t *testing.T) {
	eachProtocol(t, func(t *testing.T, b *testbed.Bed, protocol string) {
		u := connectMCP(b, protocol, nil, "mcp")
		escape := shellInput{Command: "echo x >>~/out", Escape: true}
		for _, refusal := range []*sdk.ElicitResult{accepted("no"), {Action: "decline"}, {Action: "cancel"}, {Action: "accept"}} {
			u.does(func(context.Context) *sdk.ElicitResult { return refusal })
			u.expect(u.call(escape), false, "refused: the user said no", "LEAVE THE SANDBOX")
		}
		u.says("yes")
		if r := u.expect(u.call(escape), true, "", `(?s)echo x >>~/out.*unconfined`); r.Sandboxed {
			t.Error("reported as sandboxed")
		}
		u.expect(u.shell(escape.Command), false, "")

		mute := connectMCP(b, protocol, func(o *sdk.ClientOptions) { o.ElicitationHandler = nil }, "mcp")
		mute.expect(mute.call(escape), false, "this client cannot ask the user")
		if got := b.Read("~/out"); got != "x\n" {
			t.Errorf("ran %d times", len(got)/2)
		}
	})
}

func TestMCPAnswerCountsOnceAndForItsOwnCommand(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	u := connectMCP(b, newProtocol, func(o *sdk.ClientOptions) { o.MultiRoundTrip = &sdk.MultiRoundTripOptions{Disabled: true} }, "mcp")
	yes := sdk.InputResponseMap{"approval": accepted("yes")}
	call := func(command, ticket string) *sdk.CallToolResult {
		r, err := u.CallTool(t.Context(), &sdk.CallToolParams{
			Name: "shell", Arguments: shellInput{Command: command, Escape: true}, InputResponses: yes, RequestState: ticket,
		})
		testbed.Must(t, err)
		return r
	}
	const command = "echo x >>~/out"
	asked := call(command, "")
	if !asked.NeedsInput() || b.Exists("~/out") {
		t.Fatalf("an answer sent ahead of the question counted: %+v", asked)
	}
	if !call("touch ~/other", asked.RequestState).IsError || !call(command, "made up").IsError ||
		call(command, asked.RequestState).IsError || !call(command, asked.RequestState).IsError {
		t.Error("only the first matching answer should succeed")
	}
	if b.Exists("~/other") || b.Read("~/out") != "x\n" {
		t.Error(b.Tree(b.Home))
	}
}

func TestMCPNewHost(t *testing.T) {
	testbed.Needs(t, "curl", "testnet")
	eachProtocol(t, func(t *testing.T, b *testbed.Bed, protocol string) {
		once, kept := b.Host("once"), b.Host("kept")
		fetch := func(h *testbed.Host) string { return "curl -fsS https://" + h.Name }
		u := connectMCP(b, protocol, nil, "mcp")

		r := u.expect(u.shell(fetch(once)), false, "deadbolt allow host", once.Name)
		if len(r.Denials) != 1 || r.Denials[0].Kind != "connect" || once.Connections() != 0 {
			t.Errorf("%+v, %d connections", r.Denials, once.Connections())
		}
		u.says("yes")
		u.expect(u.shell("echo x >>runs; "+fetch(once)), true, "hello from once", once.Name)
		u.expect(u.shell(fetch(once)), true, "hello from once")
		if b.Read("runs") != "x\n" {
			t.Error("the question restarted the command")
		}
		u.says("always")
		u.expect(u.shell(fetch(kept)), true, "hello from kept", kept.Name)

		mute := connectMCP(b, protocol, func(o *sdk.ClientOptions) { o.ElicitationHandler = nil }, "mcp")
		mute.expect(mute.shell(fetch(kept)), true, "hello from kept")
		mute.expect(mute.shell(fetch(once)), false, "blocked connection")

		u.says("no")
		r = u.shell(`for n in 1 2 3 4 5 6 7 8 9 10 11; do curl -s http://h$n.$DOMAIN; done >/dev/null; echo done`)
		if len(r.prompts) != 8 || len(r.Denials) != 11 || r.Output != "done\n" {
			t.Errorf("%+v", r)
		}
	})
}

func TestMCPTimeoutWaitsForTheUser(t *testing.T) {
	t.Parallel()
	testbed.Slow(t)
	u := connectMCP(testbed.New(t), newProtocol, nil, "mcp")
	const timeout = 3 * time.Second
	u.does(func(context.Context) *sdk.ElicitResult {
		time.Sleep(timeout + time.Second/10)
		return accepted("yes")
	})
	u.expect(u.call(shellInput{Command: "echo ran", Escape: true, Timeout: int(timeout.Milliseconds())}), true, "ran", "LEAVE")
}

// Each process of the tree holds a FIFO open, so its end of file shows that all
// have gone.
func TestMCPEndsTheWholeTree(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"cancel", "timeout", "disconnect", "SIGTERM"} {
		for _, escape := range []bool{false, true} {
			t.Run(fmt.Sprint(how, "/escape=", escape), func(t *testing.T) {
				t.Parallel()
				b := testbed.New(t)
				testbed.Must(t, syscall.Mkfifo(b.Path("alive"), 0o600))
				u := connectMCP(b, newProtocol, nil, "mcp")
				u.says("yes")
				in := shellInput{Escape: escape, Command: `exec 3>alive; trap '' TERM; (sleep 900 &); sh -c 'sleep 900' &
					if command -v setsid; then setsid sleep 900 & (setsid sleep 900 &); fi; echo started >&3; wait`}
				if how == "timeout" {
					in.Timeout, in.Command = 1000, "sleep 900"
					if r := u.call(in); !r.TimedOut || r.ExitCode != 137 || !strings.Contains(r.text, "timed out") {
						t.Errorf("%+v", r)
					}
					return
				}
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				go func() { _, _ = u.CallTool(ctx, &sdk.CallToolParams{Name: "shell", Arguments: in}) }()
				alive, err := os.Open(b.Path("alive"))
				testbed.Must(t, err)
				defer alive.Close()
				watcher := b.Command("cat")
				watcher.Stdin = alive
				tree := b.Start(watcher)
				tree.Stdout.Expect("started")
				switch how {
				case "cancel":
					cancel()
				case "disconnect":
					testbed.Must(t, u.requests.Close())
				default:
					u.server.Signal(syscall.SIGTERM)
				}
				tree.Wait().OK()
				if how == "cancel" {
					u.shell("true")
					u.expect(u.shell("echo next"), true, "next")
				}
			})
		}
	}
}

func TestMCPWithClaudeCode(t *testing.T) {
	t.Parallel()
	testbed.Slow(t)
	testbed.Needs(t, "DEADBOLT_TEST_CLAUDE", "curl", "testnet")
	b := testbed.New(t)
	host := b.Host("api")
	b.Write("~/.ssh/id_ed25519", "dummy key")
	use := func(label, command string, escape bool) mockapi.Turn {
		return mockapi.Turn{mockapi.Use(label, "mcp__deadbolt__shell", shellInput{Command: command, Escape: escape})}
	}
	api := mockapi.Start(t, use("cd", "mkdir src && cd src", false), use("write", "touch made; pwd", false),
		use("key", "cat ~/.ssh/id_ed25519", false), use("host", "curl -fsS https://"+host.Name, false),
		use("refused", "touch ~/refused", true), use("approved", "touch ~/approved", true))

	cmd := b.Command(b.Getenv("DEADBOLT_TEST_CLAUDE"), "--permission-mode=manual", "--allowedTools=mcp__deadbolt__shell",
		`--mcp-config={"mcpServers":{"deadbolt":{"command":"deadbolt","args":["mcp"]}}}`, "--strict-mcp-config")
	cmd.Env = append(cmd.Env, api.Env()...)
	seen, err := api.Converse(cmd, mockapi.User{
		Says: []string{"go"}, Form: json.RawMessage(`{"answer":"yes"}`),
		Approves: func(p mockapi.Prompt) bool { return !strings.Contains(p.Message, "~/refused") },
	})
	if err != nil || len(seen.Prompts) != 3 {
		t.Fatalf("%v: %+v", err, seen)
	}
	for label, want := range map[string]string{
		"write": b.Path("src"), "key": "deadbolt allow read", "host": "hello from api", "refused": "the user said no",
	} {
		if got, _ := api.Result(label); !strings.Contains(got.Text, want) {
			t.Errorf("%s: the model read %q", label, got.Text)
		}
	}
	if !b.Exists("src/made") || !b.Exists("~/approved") || b.Exists("~/refused") {
		t.Error(b.Tree(b.Work))
	}
}

func TestRunWrapsAnMCPServer(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Write("~/notes/old", "")
	u := connectMCP(b, oldProtocol, nil, "run", "--quiet", "--allow-write", b.Path("~/notes"), "--", "notes-server")
	for path, allowed := range map[string]bool{"~/notes/new": true, "~/.bashrc": false} {
		r, err := u.CallTool(t.Context(), &sdk.CallToolParams{Name: "save", Arguments: map[string]string{"path": b.Path(path)}})
		testbed.Must(t, err)
		if r.IsError == allowed || b.Exists(path) != allowed {
			t.Errorf("%s: %+v", path, r.Content[0])
		}
	}
	testbed.Must(t, u.requests.Close())
	u.server.Wait().OK()
}
