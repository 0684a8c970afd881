package mockapi

import (
	"encoding/json"
	"strings"
)

// request is the part of a Messages request that the script looks at.
type request struct {
	Model    string
	Tools    []json.RawMessage
	Messages []message
}

type message struct{ Content content }

type block struct {
	Type      string
	Text      string
	ToolUseID string `json:"tool_use_id"`
	IsError   bool   `json:"is_error"`
	Content   content
}

// content is a list of blocks, which the API lets a lone string stand for.
type content []block

func (c *content) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*c = content{{Type: "text", Text: text}}
		return nil
	}
	return json.Unmarshal(data, (*[]block)(c))
}

func (c content) text() string {
	var b strings.Builder
	for _, block := range c {
		if block.Type == "text" || block.Type == "input_text" {
			b.WriteString(block.Text + "\n")
		}
	}
	return b.String()
}
