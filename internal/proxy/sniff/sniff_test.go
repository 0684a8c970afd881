package sniff

import (
	"strings"
	"testing"
)

func TestOf(t *testing.T) {
	for start, want := range map[string]Kind{
		"":                             Undecided,
		"\x16":                         Undecided,
		"\x16\x03\x01":                 TLS,
		"\x15\x03\x00\x00\x02\x01":     TLS,
		"\x16\x03\x00\x00\x07\x00":     Opaque,
		"GET /":                        Undecided,
		"get\t/ http/1.0\n":            HTTP,
		"PRI * HTTP/2.0\r\n":           Opaque,
		"SSH-2.0-OpenSSH_9.2 Debian\n": Opaque,
		"\x00\x00\x00\x08":             Opaque,

		strings.Repeat("a", Enough):           Opaque,
		"GET /" + strings.Repeat("a", Enough): HTTP,
	} {
		if got := Of([]byte(start)); got != want {
			t.Errorf("%.40q is of kind %d, want %d", start, got, want)
		}
	}
}
