// Package jsonc reads JSON as people save it (any Unicode encoding, comments,
// trailing commas) into a tree that knows the line of every value.
package jsonc

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"
)

// The limits on one document.
const (
	MaxSize  = 4 << 20
	MaxDepth = 64
)

// Kind is the type of a value.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Object
)

func (k Kind) String() string {
	return [...]string{"null", "true or false", "a number", "a string", "a list", "an object"}[k]
}

// Node is one value.
type Node struct {
	Kind  Kind
	Line  int     // of the name, for a member of an object
	Name  string  // for a member of an object
	Text  string  // a string's content, or any other scalar as written
	Items []*Node // a list's elements, or an object's members with duplicates kept
}

// Get returns an object's member, or nil if it is absent or null. n may be nil.
func (n *Node) Get(name string) *Node {
	if n == nil || n.Kind != Object {
		return nil
	}
	for _, member := range n.Items {
		if member.Name == name && member.Kind != Null {
			return member
		}
	}
	return nil
}

// Value returns Text, or "" for a nil node.
func (n *Node) Value() string {
	if n == nil {
		return ""
	}
	return n.Text
}

// True reports whether n is the value true. n may be nil.
func (n *Node) True() bool { return n != nil && n.Kind == Bool && n.Text == "true" }

// Each returns a list's elements, nothing for nil, and any other value alone.
func (n *Node) Each() []*Node {
	switch {
	case n == nil:
		return nil
	case n.Kind == List:
		return n.Items
	}
	return []*Node{n}
}

// Error is a fault in a document.
type Error struct {
	Line  int // zero if it concerns the whole document
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

// Parse reads one document. It returns nil for one that holds only blanks and
// comments.
func Parse(data []byte) (*Node, *Error) {
	value, text, fault := parse(data)
	if value == nil {
		return nil, fault
	}
	return (&builder{text: text, line: 1}).node(value), nil
}

// Standardize returns what Parse reads as standard JSON, for encoding/json.
func Standardize(data []byte) ([]byte, error) {
	value, _, fault := parse(data)
	switch {
	case fault != nil:
		return nil, fault
	case value == nil:
		return nil, nil
	}
	value.Standardize()
	return value.Pack(), nil
}

func parse(data []byte) (*hujson.Value, []byte, *Error) {
	if len(data) > MaxSize {
		return nil, nil, &Error{Cause: "larger than 4 MiB"}
	}
	text, fault := decode(data)
	if fault != nil || hujson.Extra(text).IsValid() {
		return nil, nil, fault
	}
	if fault := checkDepth(text); fault != nil {
		return nil, nil, fault
	}
	value, err := hujson.Parse(text)
	if err != nil {
		return nil, nil, syntaxError(err, text)
	}
	return &value, text, nil
}

func syntaxError(err error, text []byte) *Error {
	e := &Error{Cause: err.Error()}
	var column int
	if _, scanErr := fmt.Sscanf(e.Cause, "hujson: line %d, column %d:", &e.Line, &column); scanErr == nil {
		e.Cause = strings.SplitN(e.Cause, ": ", 3)[2]
	}
	// The rest is the file's own text, which may be long or secret.
	if strings.HasPrefix(e.Cause, "invalid literal") {
		e.Cause = "expected a value; text goes in straight double quotes, with each backslash doubled"
	}
	// The parser notices an unclosed bracket only after the final newline.
	e.Line = min(e.Line, lineAt(text, len(bytes.TrimSpace(text))+len(text)-len(bytes.TrimLeft(text, " \t\n"))))
	e.Cause = "not valid JSON: " + e.Cause
	return e
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// checkDepth runs before the parser, which recurses without a limit.
func checkDepth(text []byte) *Error {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch rest := text[i:]; text[i] {
		case '{', '[':
			if depth++; depth > MaxDepth {
				return &Error{lineAt(text, i), fmt.Sprintf("nested more than %d levels deep", MaxDepth)}
			}
		case '}', ']':
			depth--
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '/':
			if bytes.HasPrefix(rest, []byte("//")) {
				i += bytes.IndexByte(rest, '\n')
			} else if bytes.HasPrefix(rest, []byte("/*")) {
				end := bytes.Index(rest[2:], []byte("*/"))
				if end < 0 {
					return nil // the parser stops here too
				}
				i += end + 3
			}
		}
	}
	return nil
}

// builder counts lines as it goes, so that the text is scanned once.
type builder struct {
	text   []byte
	offset int
	line   int
}

func (b *builder) lineOf(v *hujson.Value) int {
	b.line += bytes.Count(b.text[b.offset:v.StartOffset], []byte("\n"))
	b.offset = v.StartOffset
	return b.line
}

func (b *builder) node(v *hujson.Value) *Node {
	n := &Node{Line: b.lineOf(v)}
	switch value := v.Value.(type) {
	case *hujson.Object:
		n.Kind = Object
		for i := range value.Members {
			name := b.node(&value.Members[i].Name)
			member := b.node(&value.Members[i].Value)
			member.Name, member.Line = name.Text, name.Line
			n.Items = append(n.Items, member)
		}
	case *hujson.Array:
		n.Kind = List
		for i := range value.Elements {
			n.Items = append(n.Items, b.node(&value.Elements[i]))
		}
	case hujson.Literal:
		n.Kind, n.Text = scalar(value)
	}
	return n
}

func scalar(l hujson.Literal) (Kind, string) {
	switch l.Kind() {
	case '"':
		if bytes.IndexByte(l, '\\') < 0 {
			return String, string(l[1 : len(l)-1])
		}
		return String, l.String()
	case 't', 'f':
		return Bool, string(l)
	case '0':
		return Number, string(l)
	}
	return Null, string(l)
}
