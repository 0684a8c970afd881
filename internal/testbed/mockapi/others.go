package mockapi

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// foreignRequest is a request in OpenAI's or Google's format, as far as the script
// looks at it. These do not say whether a call has failed.
type foreignRequest struct {
	Tools []json.RawMessage

	Messages []struct { // Chat Completions
		CallID  string `json:"tool_call_id"`
		Content content
	}
	Input []struct { // Responses
		CallID string `json:"call_id"`
		Output *content
	}
	Contents []struct { // Gemini
		Parts []struct {
			FunctionResponse *struct {
				ID       string
				Response struct{ Output, Error string }
			}
		}
	}
}

// translate returns the same in Anthropic's format, with all of the body as a message.
func (f foreignRequest) translate(body []byte) request {
	all := content{{Type: "text", Text: string(body)}}
	result := func(id string, text content) {
		all = append(all, block{Type: "tool_result", ToolUseID: id[max(0, strings.Index(id, "toolu_")):], Content: text})
	}
	for _, m := range f.Messages {
		if m.CallID != "" {
			result(m.CallID, m.Content)
		}
	}
	for _, item := range f.Input {
		if item.Output != nil {
			result(item.CallID, *item.Output)
		}
	}
	for _, c := range f.Contents {
		for _, part := range c.Parts {
			if r := part.FunctionResponse; r != nil {
				result(r.ID, content{{Type: "text", Text: r.Response.Output + r.Response.Error}})
			}
		}
	}
	return request{Tools: f.Tools, Messages: []message{{all}}}
}

func (s *Server) serveForeign(stream func(w io.Writer, turn Turn, ids []string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var req foreignRequest
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = json.Unmarshal(body, &req)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		turn, ids := s.take(req.translate(body))
		w.Header().Set("Content-Type", "text/event-stream")
		stream(w, turn, ids)
	}
}

func data(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(w, "data: "+format+"\n\n", args...) // a client that has gone away fails the test by other means
}

func streamChat(w io.Writer, turn Turn, ids []string) {
	const chunk = `{"id":"c","object":"chat.completion.chunk","created":1,"model":"mock","choices":[{"index":0,"delta":%s,"finish_reason":%s}]%s}`
	delta, stop := `{"role":"assistant","content":"`+Farewell+`"}`, `"stop"`
	var calls []string
	for i, call := range turn {
		calls = append(calls, fmt.Sprintf(`{"index":%d,"id":%q,"type":"function","function":{"name":%q,"arguments":%s}}`, i, ids[i], call.Tool, quote(string(call.Input))))
	}
	if len(calls) > 0 {
		delta, stop = `{"role":"assistant","tool_calls":[`+strings.Join(calls, ",")+`]}`, `"tool_calls"`
	}
	data(w, chunk, delta, "null", "")
	data(w, chunk, "{}", stop, `,"usage":{"prompt_tokens":1,"completion_tokens":1,"total_tokens":2}`)
	data(w, "[DONE]")
}

// streamResponses takes an input that is a string for that of a free-form tool.
func streamResponses(w io.Writer, turn Turn, ids []string) {
	const done = `{"type":"response.output_item.done","item":{%s}}`
	id := rand.Text()
	data(w, `{"type":"response.created","response":{"id":%q}}`, id)
	if len(turn) == 0 {
		data(w, done, `"type":"message","role":"assistant","id":"`+id+`","content":[{"type":"output_text","text":"`+Farewell+`"}]`)
	}
	for i, call := range turn {
		item := fmt.Sprintf(`"type":"function_call","arguments":%s`, quote(string(call.Input)))
		if call.Input[0] == '"' {
			item = fmt.Sprintf(`"type":"custom_tool_call","input":%s`, call.Input)
		}
		data(w, done, fmt.Sprintf(`%s,"call_id":%q,"name":%q`, item, ids[i], call.Tool))
	}
	data(w, `{"type":"response.completed","response":{"id":%q,"usage":{"input_tokens":1,"output_tokens":1,"total_tokens":2}}}`, id)
}

func streamGemini(w io.Writer, turn Turn, ids []string) {
	var parts []string
	if len(turn) == 0 {
		parts = []string{`{"text":"` + Farewell + `"}`}
	}
	for i, call := range turn {
		parts = append(parts, fmt.Sprintf(`{"functionCall":{"id":%q,"name":%q,"args":%s}}`, ids[i], call.Tool, call.Input))
	}
	data(w, `{"candidates":[{"content":{"role":"model","parts":[%s]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":1,"totalTokenCount":2}}`,
		strings.Join(parts, ","))
}
