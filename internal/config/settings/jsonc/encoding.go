package jsonc

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decode returns the text as UTF-8 with LF line ends and a final newline. A
// byte that cannot be decoded is an error: a replacement character in a path
// would make a rule match nothing.
func decode(data []byte) ([]byte, *Error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, &Error{Cause: err.Error()}
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	if i := bytes.IndexByte(text, 0); i >= 0 {
		return nil, &Error{lineAt(text, i), "holds a zero byte, as UTF-16 without a byte order mark does; save the file as UTF-8"}
	}
	if i := bytes.IndexRune(text, utf8.RuneError); i >= 0 && !utf8.Valid(data) {
		if utf8.Valid(text) {
			return nil, &Error{lineAt(text, i), "broken UTF-16 text; save the file as UTF-8"}
		}
		return nil, &Error{lineAt(text, i), "not UTF-8 or UTF-16 text; save the file as UTF-8"}
	}
	return append(text, '\n'), nil
}
