package claude

import (
	"fmt"
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// ownTools run in Claude Code's own process, and in most of its modes unasked. They
// would otherwise be a quiet way around every rule.
var ownTools = map[string]launch.Tool{
	"Read":         {Use: launch.Reads, Fields: []string{"file_path"}},
	"Grep":         {Use: launch.Greps, Fields: []string{"path"}},
	"Glob":         {Use: launch.Greps, Fields: []string{"path"}},
	"Write":        {Use: launch.Writes, Fields: []string{"file_path"}},
	"Edit":         {Use: launch.Writes, Fields: []string{"file_path"}},
	"MultiEdit":    {Use: launch.Writes, Fields: []string{"file_path"}},
	"NotebookEdit": {Use: launch.Writes, Fields: []string{"notebook_path"}},
	"WebFetch":     {Use: launch.Fetches, Fields: []string{"url"}},
}

func (r *run) judgeTool(e event, tool launch.Tool, env launch.Env) (specific, error) {
	if confined := env.Get(ripgrepVariable) == "0" && r.SearchIsConfined(env); tool.Use == launch.Greps && !confined {
		tool.Use = launch.Searches
	}
	if pattern, _ := launch.Member[string](e.Input, "pattern"); e.Tool == "Glob" && filepath.IsAbs(pattern) {
		tool.Fields = []string{"pattern"} // which then says where to search
	}
	r.openScratchpad(e.Session)
	v, err := r.Judge(tool, launch.Input(e.Input), e.Dir)
	if err != nil {
		return specific{}, fmt.Errorf("%s: %w", e.Tool, err)
	}
	// Claude Code asks about these itself, and knows of the folders added with /add-dir.
	asksItself := v.Cause == policy.CauseOutside && e.Mode != modeBypass && e.Mode != modeAuto
	switch {
	case v.Action == launch.Pass || asksItself:
		return specific{}, nil
	case v.Action == launch.Ask:
		return specific{Decision: "ask", Reason: "deadbolt: " + e.Tool + " works outside the sandbox, which has " + v.Reason}, nil
	}
	return refuse(v.Reason), nil
}

// judgeWebSocket is for a Monitor with no command, which Claude Code opens itself.
func (r *run) judgeWebSocket(e event) (specific, error) {
	socket, err := e.Input.Child("ws")
	if err != nil {
		return specific{}, fmt.Errorf("the input of %s: %w", e.Tool, err)
	}
	e.Input = socket
	return r.judgeTool(e, ownTools["WebFetch"], nil)
}
