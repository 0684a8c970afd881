package permission

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/text"
)

// word is one shell word.
type word struct {
	source  string // as written
	text    string // without quotes; expansions stay as written
	known   int    // how much of text is certain before the shell expands it
	expands bool   // it holds a variable or a substitution
	globs   bool   // it holds an unquoted wildcard or brace list
}

func literal(text string) word { return word{source: text, text: text, known: len(text)} }

// unknown stands for the arguments that xargs adds.
func unknown() word { return word{source: "…", text: "…", expands: true} }

func (w word) fixed() bool { return !w.expands && !w.globs }

func sourceOf(src string, n syntax.Node) string {
	start, end := int(n.Pos().Offset()), int(n.End().Offset())
	if start > end || end > len(src) {
		return ""
	}
	return src[start:end]
}

type wordReader struct {
	word
	src string
	b   strings.Builder

	closesSet, listsAlternatives bool // whether [ and { could start a pattern
}

func readWord(src string, w *syntax.Word) word {
	r := wordReader{src: src, word: word{source: sourceOf(src, w)}}
	r.closesSet = strings.Contains(r.source, "]")
	r.listsAlternatives = strings.Contains(r.source, ",") || strings.Contains(r.source, "..")
	r.parts(w.Parts, false)
	if r.text = r.b.String(); r.text == r.source {
		r.text = r.source // so that the levels of a substitution share their text
	}
	if r.fixed() {
		r.known = len(r.text)
	}
	return r.word
}

func (r *wordReader) parts(parts []syntax.WordPart, quoted bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			r.literal(part.Value, quoted)
		case *syntax.DblQuoted:
			r.parts(part.Parts, true)
		case *syntax.SglQuoted:
			r.singleQuoted(part)
		default:
			r.uncertain(&r.expands)
			r.b.WriteString(sourceOf(r.src, part))
		}
	}
}

func (r *wordReader) literal(s string, quoted bool) {
	for i := 0; i < len(s); i++ {
		c := s[i]
		switch {
		case c == '\\' && i+1 < len(s) && canEscape(s[i+1], quoted):
			i++
			c = s[i]
		case quoted:
		case c == '*', c == '?', c == '[' && r.closesSet, c == '{' && r.listsAlternatives:
			r.uncertain(&r.globs)
		}
		r.b.WriteByte(c)
	}
}

func canEscape(c byte, quoted bool) bool { return !quoted || strings.IndexByte("$`\"\\", c) >= 0 }

func (r *wordReader) singleQuoted(q *syntax.SglQuoted) {
	text, certain := decode(q)
	if !certain {
		r.uncertain(&r.expands)
	}
	r.b.WriteString(text)
}

// decode returns the text between single quotes. In $'…', Go's escapes are near
// enough to bash's for a deny rule to see through. They are certain only in the
// form in which a denial's fix spells an unusual name.
func decode(q *syntax.SglQuoted) (value string, certain bool) {
	if !q.Dollar || !strings.Contains(q.Value, `\`) {
		return q.Value, true
	}
	value, err := strconv.Unquote(`"` + q.Value + `"`)
	if err != nil {
		return q.Value, false
	}
	return value, !strings.Contains(value, "\x00") && text.Quote(value) == "$'"+q.Value+"'"
}

// uncertain sets the flag, and ends the known prefix if it has not ended yet.
func (r *wordReader) uncertain(flag *bool) {
	if r.fixed() {
		r.known = r.b.Len()
	}
	*flag = true
}

// spell joins the words, each in the form that pick chooses.
func spell(words []word, pick func(word) string) string {
	var b strings.Builder
	for i, w := range words {
		if i > 0 {
			b.WriteByte(' ')
		}
		b.WriteString(pick(w))
	}
	return b.String()
}

func written(w word) string  { return w.source }
func unquoted(w word) string { return w.text }

// unambiguous drops only the quotes that change nothing, so that one argument
// cannot pass for two, nor a wildcard for a name.
func unambiguous(w word) string {
	if w.text == "" || strings.ContainsAny(w.text, " \t\n*?[{$`~'\"\\") {
		return w.source
	}
	return w.text
}

// knownPrefix returns the text up to the first expansion, if there is one.
func knownPrefix(words []word) (string, bool) {
	for i, w := range words {
		if !w.fixed() {
			return spell(append(words[:i:i], literal(w.text[:w.known])), unquoted), true
		}
	}
	return "", false
}
