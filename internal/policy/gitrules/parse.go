package gitrules

import (
	"errors"
	"fmt"
	"strings"
)

// entry is one assignment in a config file. Section and name are lower case.
type entry struct {
	section, subsection, name string
	value                     string
	scoped                    bool // it has a subsection, which may be empty
	bare                      bool // it has no "=", which means true
}

func (e entry) key() string {
	if e.scoped {
		return e.section + "." + e.subsection + "." + e.name
	}
	return strings.TrimPrefix(e.section+"."+e.name, ".")
}

// parser must see the very keys that git sees, so it accepts nothing that git
// rejects and reads the rest byte for byte as git does.
type parser struct {
	text string
	at   int
}

func parse(data []byte) ([]entry, error) {
	entries, _, err := parseSections(data)
	return entries, err
}

// parseSections also returns the headers, as entries without a name.
func parseSections(data []byte) (entries, headers []entry, err error) {
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\xef\xbb\xbf"), "\r\n", "\n")
	if strings.Contains(text, "\x00") {
		// Git cuts a key short there, which would turn it into another one.
		return nil, nil, errors.New("it holds a NUL byte")
	}
	p := parser{text: text}
	var header entry
	for p.at < len(p.text) {
		start, ok := p.at, true
		switch c := p.next(); {
		case isSpace(c):
		case c == '#' || c == ';':
			p.skipLine()
		case c == '[':
			header, ok = p.header()
			headers = append(headers, header)
		case isLetter(c):
			p.at--
			e := header
			ok = p.assignment(&e)
			entries = append(entries, e)
		default:
			ok = false
		}
		if !ok {
			return nil, nil, fmt.Errorf("line %d is malformed", 1+strings.Count(text[:start], "\n"))
		}
	}
	return entries, headers, nil
}

// next gives newlines past the end.
func (p *parser) next() byte {
	p.at++
	if p.at > len(p.text) {
		return '\n'
	}
	return p.text[p.at-1]
}

func (p *parser) skipLine() {
	for c := byte(0); c != '\n'; {
		c = p.next()
	}
}

// word reads key characters and any of extra, and returns the byte after them.
func (p *parser) word(extra string) (word string, after byte) {
	for start := p.at; ; {
		if c := p.next(); !isLetter(c) && !isDigit(c) && c != '-' && strings.IndexByte(extra, c) < 0 {
			return strings.ToLower(p.text[start : p.at-1]), c
		}
	}
}

func (p *parser) header() (e entry, ok bool) {
	stem, c := p.word(".")
	if isSpace(c) {
		for isSpace(c) && c != '\n' {
			c = p.next()
		}
		quoted, ok := p.subsection()
		if c != '"' || !ok {
			return e, false
		}
		stem, c = stem+"."+quoted, p.next()
	}
	e.section, e.subsection, e.scoped = strings.Cut(stem, ".")
	return e, c == ']' && stem != ""
}

func (p *parser) subsection() (string, bool) {
	var b strings.Builder
	for c := p.next(); c != '"'; c = p.next() {
		if c == '\\' {
			c = p.next()
		}
		if c == '\n' {
			return "", false
		}
		b.WriteByte(c)
	}
	return b.String(), true
}

func (p *parser) assignment(e *entry) (ok bool) {
	var c byte
	e.name, c = p.word("")
	for c == ' ' || c == '\t' {
		c = p.next()
	}
	if c != '=' {
		e.bare = true
		return c == '\n'
	}
	e.value, ok = p.value()
	return ok
}

func (p *parser) value() (string, bool) {
	var value, spaces []byte
	for quoted := false; ; {
		c := p.next()
		switch {
		case c == '\n':
			return string(value), !quoted
		case !quoted && (c == '#' || c == ';'):
			p.skipLine()
			return string(value), true
		case !quoted && isSpace(c):
			if len(value) > 0 {
				spaces = append(spaces, c)
			}
			continue
		}
		value, spaces = append(value, spaces...), spaces[:0]
		switch c {
		case '"':
			quoted = !quoted
		case '\\':
			if c = p.next(); c == '\n' {
				continue
			}
			i := strings.IndexByte(`tbn\"`, c)
			if i < 0 {
				return "", false
			}
			value = append(value, "\t\b\n\\\""[i])
		default:
			value = append(value, c)
		}
	}
}

func isSpace(c byte) bool  { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
