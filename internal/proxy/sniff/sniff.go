// Package sniff tells TLS and HTTP/1 from everything else by a client's first bytes.
package sniff

import (
	"bytes"

	"golang.org/x/net/http/httpguts"
)

// Kind is what a client's next bytes turn out to be.
type Kind uint8

// The kinds.
const (
	Undecided Kind = iota // too few bytes to tell
	Opaque
	TLS
	HTTP
)

// Enough is the number of bytes that always gives a decision.
const Enough = 64 << 10

// A line of that length counts as a request if a path starts this early.
const pathWithin = 64

// Of returns the kind of the stream that starts with b.
func Of(b []byte) Kind {
	switch {
	case len(b) == 0:
		return Undecided
	case StartsRecord(b[0]):
		return ofRecord(b)
	case bytes.HasPrefix(b, []byte("PRI * HTTP/2.0\r\n")):
		return Opaque
	}
	return ofText(b)
}

// StartsRecord reports whether c is the type of a TLS record.
func StartsRecord(c byte) bool {
	const changeCipherSpec, applicationData = 20, 23
	return changeCipherSpec <= c && c <= applicationData
}

// StartsMethod reports whether c can begin an HTTP request.
func StartsMethod(c byte) bool { return httpguts.IsTokenRune(rune(c)) }

// ofRecord takes any record for TLS, since servers skip some before the hello.
// Version 3.0 needs more evidence: it is also how a little-endian length of
// about 790 starts.
func ofRecord(b []byte) Kind {
	const alert, handshake, clientHello = 21, 22, 1
	switch {
	case len(b) > 1 && b[1] != 3:
		return Opaque
	case len(b) > 2 && b[2] != 0:
		return TLS
	case len(b) < 6:
		return Undecided
	case b[0] == handshake && b[5] == clientHello, b[0] == alert && b[3] == 0 && b[4] == 2:
		return TLS
	}
	return Opaque
}

// ofText looks for a request line, as loosely as a lenient server would.
func ofText(b []byte) Kind {
	method := 0
	for method < len(b) && httpguts.IsTokenRune(rune(b[method])) {
		method++
	}
	switch {
	case method == 0 || method >= Enough:
		return Opaque
	case method == len(b):
		return Undecided
	case b[method] != ' ' && b[method] != '\t':
		return Opaque
	}
	line, _, whole := bytes.Cut(b[method:], []byte("\n"))
	switch {
	case whole:
		line = bytes.TrimRight(line, " \t\r")
		if version := line[bytes.LastIndexAny(line, " \t")+1:]; bytes.HasPrefix(bytes.ToUpper(version), []byte("HTTP/")) {
			return HTTP
		}
	case len(b) < Enough:
		return Undecided
	case bytes.IndexByte(line[:min(len(line), pathWithin)], '/') >= 0: // an endless URL
		return HTTP
	}
	return Opaque
}
