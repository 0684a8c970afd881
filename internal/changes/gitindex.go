//go:build linux || darwin

package changes

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
)

func isGitIndex(path string) bool {
	return strings.HasSuffix(path, "/.git/index") || strings.HasSuffix(path, "/index") && strings.Contains(path, "/.git/worktrees/")
}

// tracked is an entry of git's index. Its slices are valid until the next is read.
type tracked struct {
	path          []byte
	seconds, size uint32 // of the file, when git last saw it hold the content
	content       []byte // the mode, the object's name and the flags
}

// readGitIndex reads versions 2 to 4 of gitformat-index(5), with SHA-1. It reports
// whether it has understood every entry.
func readGitIndex(r io.Reader, each func(tracked)) bool {
	const (
		fixedSize = 62
		extended  = 0x40 // in the first byte of the flags
		nameBits  = 0xfff
	)
	in, order := bufio.NewReaderSize(r, 64<<10), binary.BigEndian
	var head [12]byte
	if _, err := io.ReadFull(in, head[:]); err != nil || string(head[:4]) != "DIRC" {
		return false
	}
	version := order.Uint32(head[4:])
	var path, content []byte
	var fixed [fixedSize + 2]byte
	for range order.Uint32(head[8:]) {
		size := fixedSize
		if _, err := io.ReadFull(in, fixed[:size]); err != nil {
			return false
		}
		if fixed[60]&extended != 0 {
			size += 2
			_, _ = io.ReadFull(in, fixed[fixedSize:]) // reading the name then fails too
		}
		shared := 0
		if version == 4 {
			shared = len(path) - readOffset(in)
		}
		name, err := in.ReadSlice(0)
		if err != nil || shared < 0 || shared > len(path) {
			return false
		}
		path = append(path[:shared], name[:len(name)-1]...)
		if min(len(path), nameBits) != int(order.Uint16(fixed[60:])&nameBits) {
			return false
		}
		if version < 4 {
			_, _ = in.Discard(-(size + len(name)) & 7) // likewise
		}
		content = append(append(content[:0], fixed[24:28]...), fixed[40:size]...)
		if size > fixedSize && gitindex.IsLent(fixed[:]) { // a mark that lasts only while a command runs
			content = content[:len(content)-2]
			content[len(content)-2] &^= extended
		}
		each(tracked{path, order.Uint32(fixed[8:]), order.Uint32(fixed[36:]), content})
	}
	// A split index has most of its entries in another file.
	extension, _ := in.Peek(4)
	return version >= 2 && version <= 4 && string(extension) != "link"
}

// readOffset reads git's own kind of number of varying length.
func readOffset(in io.ByteReader) int {
	for n := 0; n < 1<<20; n++ {
		c, _ := in.ReadByte() // zero ends the number
		if n = n<<7 | int(c&0x7f); c&0x80 == 0 {
			return n
		}
	}
	return 1 << 20
}

// sameGitIndex reports whether two indexes differ only in what git has cached about
// the files. `git status` makes such a change, which is none to the user.
func sameGitIndex(a, b io.Reader) bool {
	var sums [2][]byte
	for i, r := range [...]io.Reader{a, b} {
		sum := sha256.New()
		if !readGitIndex(r, func(t tracked) { sum.Write(t.content); sum.Write(t.path) }) {
			return false
		}
		sums[i] = sum.Sum(nil)
	}
	return bytes.Equal(sums[0], sums[1])
}

// contentToRestore returns the content to put back at path. An index that was saved while a
// command ran may have marks that were to end with it.
func contentToRestore(path string, saved io.Reader) (io.Reader, error) {
	if !isGitIndex(path) {
		return saved, nil
	}
	data, err := io.ReadAll(saved)
	return bytes.NewReader(gitindex.WithoutLentMarks(data)), err
}
