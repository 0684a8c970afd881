package mockapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"
)

// Prompt is one question that the client put to the user.
type Prompt struct {
	Kind      string          `json:"subtype"` // "can_use_tool", or "elicitation" from an MCP server
	Call      string          `json:"-"`       // the name of the call that raised it, where the client says
	Tool      string          `json:"tool_name"`
	Input     json.RawMessage `json:"input"`
	Reason    string          `json:"decision_reason"`
	Message   string          `json:"message"` // of an elicitation
	ToolUseID string          `json:"tool_use_id"`
}

// User is the person at the client.
type User struct {
	// Says lists the messages to type, each once the last has been answered.
	Says []string

	// Approves answers a prompt; nil refuses all.
	Approves func(Prompt) bool

	// Form is the content of an accepted elicitation.
	Form json.RawMessage
}

// Transcript is what the user saw.
type Transcript struct {
	Prompts []Prompt
	Replies []string // one for each message
	Stderr  string
}

// event is a line of the client's stream-json output.
type event struct {
	Type      string
	Result    string
	RequestID string `json:"request_id"`
	Request   Prompt
}

// Converse runs cmd, which starts the client, until every message has been
// answered. It adds the flags that send prompts over standard input and output.
// The caller sets cmd.Env, with Env in it, and bounds the time through a context.
func (s *Server) Converse(cmd *exec.Cmd, user User) (Transcript, error) {
	cmd.Args = append(cmd.Args, "--print", "--verbose", "--input-format=stream-json",
		"--output-format=stream-json", "--permission-prompt-tool=stdio")
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, 10*time.Second
	in, err := cmd.StdinPipe()
	if err != nil {
		return Transcript{}, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return Transcript{}, err
	}
	if err := cmd.Start(); err != nil {
		return Transcript{}, err
	}
	var seen Transcript
	events := json.NewDecoder(out)
	for i := 0; i < len(user.Says) && err == nil; i++ {
		err = s.exchange(in, events, user, user.Says[i], &seen)
	}
	err = errors.Join(err, in.Close())
	_, drainErr := io.Copy(io.Discard, out)
	err = errors.Join(err, drainErr, cmd.Wait())
	seen.Stderr = stderr.String()
	return seen, err
}

// exchange types one message and answers prompts until the reply has come.
func (s *Server) exchange(in io.Writer, events *json.Decoder, user User, message string, seen *Transcript) error {
	if _, err := fmt.Fprintf(in, `{"type":"user","message":{"role":"user","content":%s}}`+"\n", quote(message)); err != nil {
		return err
	}
	for {
		var e event
		if err := events.Decode(&e); err != nil {
			return fmt.Errorf("read the client's output: %w", err)
		}
		switch e.Type {
		case "result":
			seen.Replies = append(seen.Replies, e.Result)
			return nil
		case "control_request":
			e.Request.Call = s.nameOf(e.Request.ToolUseID)
			seen.Prompts = append(seen.Prompts, e.Request)
			const envelope = `{"type":"control_response","response":{"subtype":"success","request_id":%s,"response":%s}}` + "\n"
			if _, err := fmt.Fprintf(in, envelope, quote(e.RequestID), user.answer(e.Request)); err != nil {
				return err
			}
		}
	}
}

func (u User) answer(p Prompt) string {
	yes := u.Approves != nil && u.Approves(p)
	switch {
	case p.Kind != "elicitation" && yes:
		return fmt.Sprintf(`{"behavior":"allow","updatedInput":%s}`, p.Input)
	case p.Kind != "elicitation":
		return `{"behavior":"deny","message":"The user refused."}`
	case !yes:
		return `{"action":"decline"}`
	case u.Form == nil:
		return `{"action":"accept","content":{}}`
	default:
		return fmt.Sprintf(`{"action":"accept","content":%s}`, u.Form)
	}
}
