// Package mockapi plays an agent's partners in a test: the model, as a scripted API on
// loopback, and for Claude Code the user who answers prompts.
package mockapi

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// Key is the dummy API key that Server.Env gives the client.
const Key = "sk-ant-dummy-key-for-the-mock-server"

// Farewell is the text of an answer without calls.
const Farewell = "The script has ended."

// Call is one use of a tool by the model.
type Call struct {
	Name  string // the test's label, under which the result is kept
	Tool  string
	Input json.RawMessage

	// Before, if set, runs just before the call is sent to the client, when
	// every earlier turn has finished.
	Before func()
}

// Use returns a call of tool. It panics if input cannot be encoded.
func Use[T any](name, tool string, input T) Call {
	data, err := json.Marshal(input)
	if err != nil {
		panic(err)
	}
	return Call{Name: name, Tool: tool, Input: data}
}

// Turn is the calls of one answer. An empty turn ends the model's reply, as
// does the end of the script.
type Turn []Call

// Result is what the model was told about one call.
type Result struct {
	Text    string
	IsError bool
}

// Server answers each request that offers tools with the next turn.
type Server struct {
	URL string

	mu      sync.Mutex
	turns   []Turn
	names   map[string]string // by tool_use id
	results map[string]Result // by name
	heard   strings.Builder
}

// Start serves the script until the test ends.
func Start(t testing.TB, turns ...Turn) *Server {
	s := &Server{turns: turns, names: map[string]string{}, results: map[string]Result{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/messages", s.serve)
	mux.Handle("POST /v1/chat/completions", s.serveForeign(streamChat))
	mux.Handle("POST /v1/responses", s.serveForeign(streamResponses))
	mux.Handle("POST /v1beta/models/", s.serveForeign(streamGemini))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Env returns the variables that keep the client to this server.
func (s *Server) Env() []string {
	return []string{
		"ANTHROPIC_BASE_URL=" + s.URL,
		"ANTHROPIC_API_KEY=" + Key,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1",
		"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION=false", // its request would use up a turn
		"ENABLE_TOOL_SEARCH=false",                   // so that every tool can be called at once
	}
}

// Result returns the answer to the call with that name, if one has arrived.
func (s *Server) Result(name string) (Result, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	result, ok := s.results[name]
	return result, ok
}

// Heard returns the text that the model was sent outside tool results: prompts,
// reminders and what hooks added. Each request repeats the earlier text.
func (s *Server) Heard() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heard.String()
}

func (s *Server) nameOf(id string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.names[id]
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	var req request
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	turn, ids := s.take(req)
	w.Header().Set("Content-Type", "text/event-stream")
	stream(w, req.Model, turn, ids)
}

func (s *Server) take(req request) (Turn, []string) {
	turn, ids := s.next(req)
	for _, call := range turn {
		if call.Before != nil {
			call.Before()
		}
	}
	return turn, ids
}

// next records what req says and takes a turn from the script. Requests without
// tools are the client's own errands, such as naming the conversation.
func (s *Server) next(req request) (turn Turn, ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, message := range req.Messages {
		for _, b := range message.Content {
			if b.Type == "tool_result" {
				s.results[s.names[b.ToolUseID]] = Result{Text: b.Content.text(), IsError: b.IsError}
			}
		}
		s.heard.WriteString(message.Content.text())
	}
	if len(req.Tools) == 0 || len(s.turns) == 0 {
		return nil, nil
	}
	turn, s.turns = s.turns[0], s.turns[1:]
	for _, call := range turn {
		id := fmt.Sprintf("toolu_%04d", len(s.names))
		s.names[id] = call.Name
		ids = append(ids, id)
	}
	return turn, ids
}

// stream writes one answer as server-sent events.
func stream(w io.Writer, model string, turn Turn, ids []string) {
	event := func(kind, format string, args ...any) {
		// A client that has gone away fails the test by other means.
		_, _ = fmt.Fprintf(w, "event: %s\ndata: {\"type\":%q%s}\n\n", kind, kind, fmt.Sprintf(format, args...))
	}
	block := func(index int, start, delta string) {
		event("content_block_start", `,"index":%d,"content_block":%s`, index, start)
		event("content_block_delta", `,"index":%d,"delta":%s`, index, delta)
		event("content_block_stop", `,"index":%d`, index)
	}
	event("message_start", `,"message":{"id":%s,"type":"message","role":"assistant","model":%s,"content":[],"usage":{"input_tokens":1,"output_tokens":1}}`,
		quote("msg_"+rand.Text()), quote(model))
	stop := "tool_use"
	if len(turn) == 0 {
		stop = "end_turn"
		block(0, `{"type":"text","text":""}`, `{"type":"text_delta","text":"`+Farewell+`"}`)
	}
	for i, call := range turn {
		block(i, fmt.Sprintf(`{"type":"tool_use","id":%s,"name":%s,"input":{}}`, quote(ids[i]), quote(call.Tool)),
			fmt.Sprintf(`{"type":"input_json_delta","partial_json":%s}`, quote(string(call.Input))))
	}
	event("message_delta", `,"delta":{"stop_reason":%q},"usage":{"output_tokens":1}`, stop)
	event("message_stop", "")
}

func quote(s string) []byte {
	data, _ := json.Marshal(s) // a string always encodes
	return data
}
