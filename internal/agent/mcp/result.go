package mcp

import (
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxDenials bounds the list; the notices and the log count the rest.
const maxDenials = 20

type result struct {
	Output       string   `json:"output" jsonschema:"Standard output and error, with the middle left out if it is long."`
	OmittedBytes int64    `json:"omittedBytes,omitempty"`
	ExitCode     int      `json:"exitCode" jsonschema:"128 plus the signal, if one ended it."`
	TimedOut     bool     `json:"timedOut,omitempty"`
	Sandboxed    bool     `json:"sandboxed"`
	Directory    string   `json:"directory" jsonschema:"Where the next command starts."`
	Denials      []denial `json:"denials" jsonschema:"What the sandbox blocked."`
	Notices      string   `json:"notices,omitempty" jsonschema:"What deadbolt has to say about the run."`

	ID      int  `json:"id,omitempty" jsonschema:"Of a background command, for shell_output."`
	Running bool `json:"running,omitempty" jsonschema:"The background command has not ended, so exitCode means nothing yet."`
}

type denial struct {
	Kind   string `json:"kind"`
	Target string `json:"target"`
	Rule   string `json:"rule"`
	Source string `json:"source"`
	Fix    string `json:"fix,omitempty"`

	minor bool
}

// add makes room for a denial that matters by dropping one that may not.
func (r *result) add(d report.Denial) {
	if len(r.Denials) == maxDenials {
		i := slices.IndexFunc(r.Denials, func(d denial) bool { return d.minor })
		if d.Minor || i < 0 {
			return
		}
		r.Denials = slices.Delete(r.Denials, i, i+1)
	}
	r.Denials = append(r.Denials, denial{string(d.Kind), d.Target, d.Rule, d.Source, d.Remedy.String(), d.Minor})
}

// reply sets the structured content itself, which the SDK would leave out of an error.
func (r *result) reply() (*sdk.CallToolResult, *result, error) {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: r.text()}}, StructuredContent: r, IsError: r.ExitCode != 0}, r, nil
}

// text is for clients that show the model no structured content.
func (r *result) text() string {
	text := r.Output
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	text += r.Notices
	switch {
	case r.Running:
		text += fmt.Sprintf("running in the background with id %d\n", r.ID)
	case r.TimedOut:
		text += "deadbolt: timed out, so it was killed with all that it started\n"
	case r.ExitCode != 0, r.ID != 0:
		text += fmt.Sprintf("exit status %d\n", r.ExitCode)
	case text == "":
		text = "(no output)"
	}
	return text
}
