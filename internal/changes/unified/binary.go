package unified

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/ascii85"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
)

// blobID is git's name for content, which it checks before it applies a binary patch.
func blobID(name string, data []byte) string {
	if name == "/dev/null" {
		return hex.EncodeToString(make([]byte, sha1.Size))
	}
	sum := sha1.New()
	fmt.Fprintf(sum, "blob %d\x00", len(data))
	sum.Write(data)
	return hex.EncodeToString(sum.Sum(nil))
}

// literal writes one side of a binary patch: deflated, in lines of base 85 that
// each start with a letter for their length.
func (p *printer) literal(data []byte) {
	const (
		lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
		digits  = "0123456789" + lengths + "!#$%&()*+-;<=>?@^_`{|}~"
	)
	var deflated bytes.Buffer
	z := zlib.NewWriter(&deflated)
	_, _ = z.Write(data) // a buffer takes everything
	z.Close()
	p.line(plain, "literal "+strconv.Itoa(len(data)))
	for chunk := range slices.Chunk(deflated.Bytes(), len(lengths)) {
		line := []byte{lengths[len(chunk)-1]}
		for group := range slices.Chunk(chunk, 4) {
			var padded [4]byte
			copy(padded[:], group)
			// Ascii85 differs by its alphabet, and by writing four zeros as one letter.
			text := []byte("!!!!!")
			if padded != [4]byte{} {
				ascii85.Encode(text, padded[:])
			}
			for _, c := range text {
				line = append(line, digits[c-'!'])
			}
		}
		p.line(plain, string(line))
	}
	p.line(plain, "")
}
