package e2e

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// The two ways in which a server asks: by a request of its own, or in a result.
const (
	oldProtocol = "2025-06-18"
	newProtocol = "2026-07-28"
)

// mcpUser is a client of an MCP server, with a user who answers as told.
type mcpUser struct {
	*sdk.ClientSession
	t        testing.TB
	server   *testbed.Process
	requests *os.File // the server's standard input

	mu      sync.Mutex
	answer  func(context.Context) *sdk.ElicitResult
	prompts []string
}

type shellInput struct {
	Command    string `json:"command"`
	Background bool   `json:"background,omitempty"`
	Timeout    int    `json:"timeout,omitempty"`
	Escape     bool   `json:"dangerouslyDisableSandbox,omitempty"`
}

type shellResult struct {
	Output, Directory            string
	ExitCode, ID                 int
	OmittedBytes                 int
	Sandboxed, TimedOut, Running bool
	Denials                      []struct{ Kind, Target, Fix string }

	text    string
	failed  bool
	prompts []string // those that the call raised
}

// connectMCP starts `deadbolt ARGS`. tune may change the client's options.
func connectMCP(b *testbed.Bed, protocol string, tune func(*sdk.ClientOptions), args ...string) *mcpUser {
	b.T().Helper()
	return connectMCPCommand(b, b.Command("deadbolt", args...), protocol, tune)
}

func connectMCPCommand(b *testbed.Bed, cmd *exec.Cmd, protocol string, tune func(*sdk.ClientOptions)) *mcpUser {
	t := b.T()
	t.Helper()
	u := &mcpUser{t: t}
	u.says("no")
	options := &sdk.ClientOptions{ElicitationHandler: func(ctx context.Context, req *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
		u.mu.Lock()
		u.prompts = append(u.prompts, req.Params.Message)
		answer := u.answer
		u.mu.Unlock()
		return answer(ctx), nil
	}}
	if tune != nil {
		tune(options)
	}
	stdin, requests, err := os.Pipe()
	testbed.Must(t, err)
	responses, stdout, err := os.Pipe()
	testbed.Must(t, err)
	cmd.Stdin, cmd.Stdout = stdin, stdout
	u.server, u.requests = b.Start(cmd), requests
	stdin.Close()
	stdout.Close()
	u.ClientSession, err = sdk.NewClient(&sdk.Implementation{Name: "test"}, options).Connect(t.Context(),
		&sdk.IOTransport{Reader: responses, Writer: requests}, &sdk.ClientSessionOptions{ProtocolVersion: protocol})
	testbed.Must(t, err)
	t.Cleanup(func() { u.Close() })
	if got := u.InitializeResult().ProtocolVersion; got != protocol {
		t.Fatalf("protocol %s, want %s", got, protocol)
	}
	return u
}

func accepted(answer string) *sdk.ElicitResult {
	return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"answer": answer}}
}

func (u *mcpUser) says(answer string) {
	u.does(func(context.Context) *sdk.ElicitResult { return accepted(answer) })
}

func (u *mcpUser) does(answer func(context.Context) *sdk.ElicitResult) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.answer = answer
}

func (u *mcpUser) shell(command string) shellResult {
	u.t.Helper()
	return u.call(shellInput{Command: command})
}

func (u *mcpUser) call(in shellInput) shellResult {
	u.t.Helper()
	response, err := u.CallTool(u.t.Context(), &sdk.CallToolParams{Name: "shell", Arguments: in})
	testbed.Must(u.t, err)
	r := shellResult{text: response.Content[0].(*sdk.TextContent).Text, failed: response.IsError}
	structured, err := json.Marshal(response.StructuredContent)
	testbed.Must(u.t, err)
	testbed.Must(u.t, json.Unmarshal(structured, &r))
	u.mu.Lock()
	defer u.mu.Unlock()
	r.prompts, u.prompts = u.prompts, nil
	return r
}

// expect checks the outcome and the text, and that the prompts are just these.
func (u *mcpUser) expect(r shellResult, ok bool, text string, prompts ...string) shellResult {
	u.t.Helper()
	good := r.failed != ok && regexp.MustCompile(text).MatchString(r.text) && len(r.prompts) == len(prompts)
	for i := 0; good && i < len(prompts); i++ {
		good = regexp.MustCompile(prompts[i]).MatchString(r.prompts[i])
	}
	if !good {
		u.t.Fatalf("want success=%v, text %q and prompts %q; got %+v", ok, text, prompts, r)
	}
	return r
}

func eachProtocol(t *testing.T, test func(t *testing.T, b *testbed.Bed, protocol string)) {
	t.Parallel()
	for _, protocol := range []string{oldProtocol, newProtocol} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			test(t, testbed.New(t), protocol)
		})
	}
}
