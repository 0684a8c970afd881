package jsonc

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

// decode returns the text as UTF-8 with LF line ends and a final newline. A
// byte that cannot be decoded is an error: a replacement character in a path
// would make a rule match nothing.
func decode(data []byte) ([]byte, *Error) {
	if order := utf16Order(data); order != nil {
		var fault *Error
		if data, fault = fromUTF16(data, order); fault != nil {
			return nil, fault
		}
	}
	text := bytes.TrimPrefix(data, []byte("\ufeff"))
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) // always a copy
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			return nil, &Error{lineAt(text, i), "not UTF-8 or UTF-16 text; save the file as UTF-8"}
		case r == '\r':
			text[i] = '\n'
		}
		i += size
	}
	return append(text, '\n'), nil
}

// utf16Order goes by the byte order mark or, without one, by the first
// character, which in JSON is ASCII.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, *Error) {
	text := make([]byte, 0, len(data)/2)
	for ; len(data) >= 2; data = data[2:] {
		r := rune(order.Uint16(data))
		if utf16.IsSurrogate(r) {
			if len(data) < 4 {
				break
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(data[2:]))); r == utf8.RuneError {
				break
			}
			data = data[2:]
		}
		text = utf8.AppendRune(text, r)
	}
	if len(data) > 0 {
		return nil, &Error{lineAt(text, len(text)), "broken UTF-16 text; save the file as UTF-8"}
	}
	return text, nil
}
