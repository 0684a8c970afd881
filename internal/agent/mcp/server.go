// Package mcp serves a shell tool, behind the gate, to clients of the Model
// Context Protocol.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/session"
)

const (
	defaultTimeout = 2 * time.Minute
	maxTimeout     = time.Hour

	// firstRoundTrips is the first protocol version in which a server returns its
	// question instead of sending it.
	firstRoundTrips = "2026-07-28"
)

const description = `Run a shell command (bash) in the user's project, inside an operating-system sandbox.

The working directory and background processes last between calls; variables do not. Standard input is empty. ` +
	`To follow a server's output, start it with "background" and call shell_output. ` +
	`A command can write only in the project and $TMPDIR (not /tmp), cannot read credentials, and reaches only approved hosts; ` +
	`the user is asked about a new one.

When the sandbox blocks something, the result names it and the fix. A fix such as "deadbolt allow write PATH" ` +
	`must be run as a command of its own, and asks the user. Prefer it to dangerouslyDisableSandbox.`

type input struct {
	Command    string `json:"command" jsonschema:"The shell command."`
	Timeout    int64  `json:"timeout,omitempty" jsonschema:"Milliseconds after which it is killed: 120000 by default, at most 3600000. In the background there is no default."`
	Background bool   `json:"background,omitempty" jsonschema:"Return at once, with an id for shell_output."`
	Escape     bool   `json:"dangerouslyDisableSandbox,omitempty" jsonschema:"Ask the user to run this one command with no sandbox. A last resort, after the sandbox has blocked it."`
}

type server struct {
	options  sandbox.Options
	session  *session.Owner
	tasks    tasks
	life     context.Context
	jobs     sync.WaitGroup
	room     waitingRoom
	approved sync.Map // the policy.Targets that may be reached until the server ends

	mu  sync.Mutex
	dir string
}

// Serve answers one client until it disconnects or ctx ends, and returns once
// every command has ended. The settings are read anew for each command.
func Serve(ctx context.Context, options sandbox.Options, version string, transport sdk.Transport) error {
	first, err := sandbox.Load(options)
	if err != nil {
		return err
	}
	options.Project = first.Dirs.Project
	life, end := context.WithCancel(ctx)
	s := &server{options: options, life: life, dir: options.Project, session: session.Own(first.Dirs, "mcp")}
	defer s.jobs.Wait()
	defer end()
	defer s.session.Close() // first, since it lets servers shut down

	mcp := sdk.NewServer(&sdk.Implementation{Name: "deadbolt", Version: version}, nil)
	sdk.AddTool(mcp, &sdk.Tool{Name: "shell", Title: "Sandboxed shell", Description: description}, s.call)
	sdk.AddTool(mcp, &sdk.Tool{Name: "shell_output", Title: "Output of a background command", Description: outputDescription}, s.output)
	if err := mcp.Run(ctx, transport); ctx.Err() == nil {
		return err
	}
	return nil
}

// call follows a job until it ends or has a question to return.
func (s *server) call(ctx context.Context, req *sdk.CallToolRequest, in input) (*sdk.CallToolResult, *result, error) {
	j, err := s.jobFor(req, in)
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { j.cancel(context.Canceled) })()
	for {
		select {
		case <-j.done:
			if len(j.detached) > 0 { // it has been quick
				return (<-j.detached).reply()
			}
			if j.err != nil {
				return nil, nil, j.err
			}
			return j.result.reply()
		case r := <-j.detached:
			return r.reply()
		case q := <-j.questions:
			if req.ProtocolVersion() >= firstRoundTrips {
				return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{"approval": q.form()}, RequestState: s.room.park(j, q)}, nil, nil
			}
			q.settle(elicit(j.ctx, req.Session, q))
		}
	}
}

// elicit withdraws the question if the command ends first.
func elicit(ctx context.Context, client *sdk.ServerSession, q *question) *sdk.ElicitResult {
	response, err := client.Elicit(ctx, q.form())
	if err != nil {
		return nil // which refuses
	}
	return response
}

func (s *server) jobFor(req *sdk.CallToolRequest, in input) (*job, error) {
	if ticket := req.Params.RequestState; ticket != "" {
		w, ok := s.room.claim(ticket, in)
		if !ok {
			return nil, errors.New("this answers no open question: it came too late, twice, or with other arguments; call the tool again")
		}
		w.question.settle(req.Params.InputResponses["approval"])
		return w.job, nil
	}
	limit := defaultTimeout
	if in.Background {
		const years = 100 * 365 * 24 * time.Hour
		limit = years
	}
	switch {
	case in.Command == "":
		return nil, errors.New("command is empty")
	case in.Timeout < 0 || in.Timeout > maxTimeout.Milliseconds():
		return nil, fmt.Errorf("timeout is in milliseconds, from 1 to %d", maxTimeout.Milliseconds())
	case in.Timeout > 0:
		limit = time.Duration(in.Timeout) * time.Millisecond
	}
	j := &job{input: in, canAsk: hasForms(req.ClientCapabilities()), questions: make(chan *question), detached: make(chan *result, 1), done: make(chan struct{})}
	j.ctx, j.cancel = context.WithCancelCause(s.life)
	j.clock = startClock(limit, func() { j.cancel(errTimedOut) })
	s.jobs.Go(func() {
		defer close(j.done)
		defer j.cancel(nil)
		defer j.clock.timer.Stop()
		j.result, j.err = s.run(j)
	})
	return j, nil
}

// hasForms follows the protocol, in which naming no mode means forms.
func hasForms(c *sdk.ClientCapabilities) bool {
	return c != nil && c.Elicitation != nil && (c.Elicitation.Form != nil || c.Elicitation.URL == nil)
}
