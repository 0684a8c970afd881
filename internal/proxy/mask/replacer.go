package mask

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// Pair is one swap.
type Pair struct{ Old, New string }

// Replacer swaps byte strings, the leftmost first and then the longest. Unlike
// strings.Replacer it works on streams. It is safe for concurrent use.
type Replacer struct {
	swaps  []swap // longest first
	secret bool   // the old strings must not show in how a stream is cut
}

type swap struct{ old, new []byte }

// NewReplacer makes a replacer. Of pairs with the same Old, the first counts.
func NewReplacer(pairs []Pair) *Replacer {
	r := &Replacer{}
	seen := map[string]bool{"": true}
	for _, p := range pairs {
		if !seen[p.Old] {
			seen[p.Old] = true
			r.swaps = append(r.swaps, swap{[]byte(p.Old), []byte(p.New)})
		}
	}
	slices.SortStableFunc(r.swaps, func(a, b swap) int { return len(b.old) - len(a.old) })
	return r
}

// NewConcealer makes a replacer whose old strings are secrets.
func NewConcealer(pairs []Pair) *Replacer {
	r := NewReplacer(pairs)
	r.secret = true
	return r
}

// KeepsLength reports whether the output is always as long as the input.
func (r *Replacer) KeepsLength() bool {
	return !slices.ContainsFunc(r.swaps, func(s swap) bool { return len(s.old) != len(s.new) })
}

// Replace returns s with every swap made.
func (r *Replacer) Replace(s string) string {
	out, _ := r.replace(nil, []byte(s), true)
	return string(out)
}

// replace appends to dst all of src that is settled. Unless src is the last of
// its stream, an end that may be the start of a match is returned as rest.
func (r *Replacer) replace(dst, src []byte, last bool) (out, rest []byte) {
	next := make([]int, len(r.swaps)) // where each swap matches next, or len(src)
	for i := range next {
		next[i] = -1
	}
	settled := -1
	for done := 0; ; {
		if settled < done {
			if settled = len(src); !last {
				settled -= r.unsettled(src[done:])
			}
		}
		at, found := settled, -1
		for i, s := range r.swaps {
			if next[i] < done {
				if next[i] = done + bytes.Index(src[done:], s.old); next[i] < done {
					next[i] = len(src)
				}
			}
			if next[i] < at {
				at, found = next[i], i
			}
		}
		dst = append(dst, src[done:at]...)
		if found < 0 {
			return dst, src[at:]
		}
		dst = append(dst, r.swaps[found].new...)
		done = at + len(r.swaps[found].old)
	}
}

// unsettled returns how much of the end of src to hold back: little, to keep
// event streams live.
//
// The reader sees where a stream is cut. If only the start of a secret were
// held, one who can have guesses served would learn it byte by byte. So a
// concealer holds any unfinished word, and confirms only whole ones.
func (r *Replacer) unsettled(src []byte) int {
	word := 0
	if r.secret && len(r.swaps) > 0 {
		for most := min(len(src), len(r.swaps[0].old)-1); word < most && inWord(src[len(src)-1-word]); {
			word++
		}
		if word == len(r.swaps[0].old)-1 {
			return word
		}
	}
	return word + r.begun(src[:len(src)-word])
}

// inWord leaves out what the messages of text protocols end with.
func inWord(c byte) bool {
	return ' ' < c && c <= '~' && c != '"' && c != '}' && c != ']' && c != '>'
}

// begun returns the length of the longest end of src that more bytes could make
// into a match.
func (r *Replacer) begun(src []byte) (longest int) {
	for _, s := range r.swaps {
		for n := min(len(src), len(s.old)-1); n > longest; n-- {
			if end := src[len(src)-n:]; end[0] == s.old[0] && bytes.HasPrefix(s.old, end) {
				longest = n
			}
		}
	}
	return longest
}

// Stream makes a replacer's swaps in data that arrives in pieces.
type Stream struct {
	replacer *Replacer
	held     []byte
}

// Stream starts a stream.
func (r *Replacer) Stream() *Stream { return &Stream{replacer: r} }

// Append takes the next piece and appends to dst what is now settled. After a
// last piece, which settles everything, the stream starts anew.
func (s *Stream) Append(dst, piece []byte, last bool) []byte {
	if len(s.held) > 0 {
		s.held = append(s.held, piece...)
		piece = s.held
	}
	dst, rest := s.replacer.replace(dst, piece, last)
	s.held = append(s.held[:0], rest...)
	return dst
}

// Reader returns src with the swaps made. If src fails, what was held back is dropped.
func (r *Replacer) Reader(src io.Reader) io.Reader { return &reader{src: src, stream: r.Stream()} }

type reader struct {
	src        io.Reader
	stream     *Stream
	buf, ready []byte // ready is the unread end of buf
	err        error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.src.Read(p)
		r.buf = r.stream.Append(r.buf[:0], p[:n], errors.Is(r.err, io.EOF))
		r.ready = r.buf
	}
	n := copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}
