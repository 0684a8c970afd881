// Package sbpl writes Seatbelt's profile language.
//
// Of the rules for one operation, the last that matches decides. A rule for a
// single operation (file-write-unlink) is consulted before any rule for its
// family (file-write*), wherever the two stand.
package sbpl

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxString keeps a literal under the 1,024 bytes that Seatbelt's reader takes.
	maxString = 1000

	// maxFilters keeps a rule far from the thousands of filters that Seatbelt
	// fails to compile.
	maxFilters = 64
)

// Filter is a condition on the target of an operation.
type Filter struct {
	head  string   // what follows the opening parenthesis
	value *string  // a string argument
	parts []Filter // nested filters
}

// Match returns a filter with one string argument: (subpath "/a").
func Match(kind, value string) Filter { return Filter{head: kind, value: &value} }

// Each returns one Match for each value.
func Each(kind string, values ...string) []Filter {
	filters := make([]Filter, len(values))
	for i, value := range values {
		filters[i] = Match(kind, value)
	}
	return filters
}

// Form returns a filter made of fixed words and other filters:
// (vnode-type DIRECTORY). The words must not come from outside the program.
func Form(words string, parts ...Filter) Filter { return Filter{head: words, parts: parts} }

// All matches where each part does.
func All(parts ...Filter) Filter { return combine("require-all", parts) }

// Any matches where some part does.
func Any(parts ...Filter) Filter { return combine("require-any", parts) }

// Not matches where f does not.
func Not(f Filter) Filter { return Form("require-not", f) }

func combine(head string, parts []Filter) Filter {
	var flat []Filter
	for _, part := range parts {
		if part.head == head {
			flat = append(flat, part.parts...)
		} else {
			flat = append(flat, part)
		}
	}
	if len(flat) == 1 {
		return flat[0]
	}
	return Form(head, flat...)
}

// Writer builds one profile.
type Writer struct {
	tag  string
	text strings.Builder
	err  error
}

// NewWriter starts a profile that denies everything. The system log shows each
// denial with the tag.
func NewWriter(tag string) *Writer {
	w := &Writer{tag: tag}
	w.text.WriteString("(version 1)\n")
	w.rule("deny default", nil)
	return w
}

// Comment starts a section.
func (w *Writer) Comment(text string) { w.text.WriteString("\n; " + text + "\n") }

// AllowAll permits the operations, which spaces separate, on every target.
func (w *Writer) AllowAll(ops string) { w.rule("allow "+ops, nil) }

// DenyAll refuses the operations on every target.
func (w *Writer) DenyAll(ops string) { w.rule("deny "+ops, nil) }

// Allow permits the operations where any filter matches. With no filter it
// writes nothing, since Seatbelt would read that as every target.
func (w *Writer) Allow(ops string, filters ...Filter) { w.filtered("allow "+ops, filters) }

// Deny refuses the operations where any filter matches.
func (w *Writer) Deny(ops string, filters ...Filter) { w.filtered("deny "+ops, filters) }

// Text returns the profile, or an error if a string could not be written.
func (w *Writer) Text() (string, error) {
	if w.err != nil {
		return "", w.err
	}
	return w.text.String(), nil
}

func (w *Writer) filtered(action string, filters []Filter) {
	var lines []string
	seen := make(map[string]bool, len(filters))
	for _, f := range filters {
		if line := w.render(f); !seen[line] {
			seen[line] = true
			lines = append(lines, line)
		}
	}
	for chunk := range slices.Chunk(lines, maxFilters) {
		w.rule(action, chunk)
	}
}

func (w *Writer) rule(action string, lines []string) {
	separator := " "
	if len(lines) > 1 {
		separator = "\n  "
	}
	w.text.WriteString("(" + action)
	for _, line := range lines {
		w.text.WriteString(separator + line)
	}
	if strings.HasPrefix(action, "deny") {
		w.text.WriteString(separator + "(with message " + w.quote(w.tag) + ")")
	}
	w.text.WriteString(")\n")
}

func (w *Writer) render(f Filter) string {
	words := []string{f.head}
	if f.value != nil {
		words = append(words, w.quote(*f.value))
	}
	for _, part := range f.parts {
		words = append(words, w.render(part))
	}
	return "(" + strings.Join(words, " ") + ")"
}

// CanQuote reports whether s can stand in a profile. How Seatbelt reads control
// characters and broken UTF-8 is not documented, and a rule that it misread
// would silently match nothing.
func CanQuote(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

func (w *Writer) quote(s string) string {
	if !CanQuote(s) && w.err == nil {
		w.err = fmt.Errorf("%q holds a control character or invalid UTF-8", s)
	}
	var pieces []string
	piece := []byte{'"'}
	for _, r := range s {
		if len(piece) > maxString {
			pieces, piece = append(pieces, string(piece)+`"`), piece[:1]
		}
		if r == '"' || r == '\\' {
			piece = append(piece, '\\')
		}
		piece = utf8.AppendRune(piece, r)
	}
	if pieces = append(pieces, string(piece)+`"`); len(pieces) == 1 {
		return pieces[0]
	}
	return "(string-append " + strings.Join(pieces, " ") + ")"
}
