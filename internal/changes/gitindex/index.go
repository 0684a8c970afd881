// Package gitindex reads git's index file, and changes the marks on its entries
// in place. gitformat-index(5) describes the format.
package gitindex

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"io/fs"
	"strconv"
	"strings"
)

// Format is a repository's hash function. Its value is the size of an object ID.
type Format int

// The formats.
const (
	SHA1   Format = sha1.Size
	SHA256 Format = sha256.Size
)

// New returns a hash of the format.
func (f Format) New() hash.Hash {
	if f == SHA256 {
		return sha256.New()
	}
	return sha1.New()
}

// The modes of entries, in an index as in a tree.
const (
	ModeTree       = 0o040000
	ModeFile       = 0o100644
	ModeExecutable = 0o100755
	ModeLink       = 0o120000
	modeSubmodule  = 0o160000
)

const (
	headerSize      = 12
	statSize        = 40 // ten numbers of 32 bits
	modeOffset      = 24
	assumeUnchanged = 0x8000
	extended        = 0x4000
	nameLength      = 0x0fff
	skipWorkTree    = 0x4000 // among the extended flags
)

// ErrMalformed means that the file is no index in version 2, 3 or 4.
var ErrMalformed = errors.New("not a git index that deadbolt can read")

// Index is a parsed file.
type Index struct {
	Entries []Entry

	// Trees holds the folders whose tree git has cached. A commit takes such a
	// tree as it is, whatever the entries say.
	Trees []Entry

	// Shared is the ID of the file that holds the other entries of a split index.
	// An entry that replaces one of those has no path.
	Shared string

	data   []byte
	format Format
}

// Entry is a file, or in a sparse index a folder.
type Entry struct {
	Path  string
	ID    string // in hexadecimal
	Mode  uint32
	Stage int // not zero during a conflict

	raw, stat, flags []byte // in the file's data
}

// Stat is what git compares to decide that a file is as it left it.
type Stat struct {
	ChangeSeconds, ChangeNanoseconds uint32
	ModifySeconds, ModifyNanoseconds uint32
	Device, Inode, UID, GID, Size    uint32
}

// Parse keeps data, which the entries' methods change.
func Parse(data []byte, format Format) (*Index, error) {
	if len(data) < headerSize+int(format) || string(data[:4]) != "DIRC" {
		return nil, ErrMalformed
	}
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	if version < 2 || version > 4 {
		return nil, ErrMalformed
	}
	x := &Index{data: data, format: format}
	rest, previous := data[headerSize:len(data)-int(format)], ""
	for range count {
		e, size := parseEntry(rest, format, version == 4, previous)
		if size == 0 {
			return nil, ErrMalformed
		}
		e.raw = rest[:size]
		x.Entries, rest, previous = append(x.Entries, e), rest[size:], e.Path
	}
	return x, x.parseExtensions(rest)
}

// ParseEither is Parse for a repository whose format is not known. With the wrong one,
// the names do not have the lengths that their entries give.
func ParseEither(data []byte) (*Index, error) {
	if x, err := Parse(data, SHA1); err == nil {
		return x, nil
	}
	return Parse(data, SHA256)
}

// parseEntry returns the size zero for a damaged entry. Version 4 has no padding,
// and spells a path as a change to the previous one.
func parseEntry(b []byte, format Format, compressed bool, previous string) (e Entry, size int) {
	const longestPath = 4096
	size = statSize + int(format) + 2
	if len(b) < size+2 {
		return e, 0
	}
	e = Entry{stat: b[:statSize], flags: b[size-2 : size], ID: hex.EncodeToString(b[statSize : size-2])}
	flags := binary.BigEndian.Uint16(e.flags)
	e.Mode, e.Stage = binary.BigEndian.Uint32(b[modeOffset:]), int(flags>>12&3)
	if flags&extended != 0 {
		size += 2
	}
	if compressed {
		dropped, n := offsetNumber(b[size:])
		if n == 0 || dropped > len(previous) {
			return e, 0
		}
		e.Path, size = previous[:len(previous)-dropped], size+n
	}
	name, _, found := bytes.Cut(b[size:], []byte{0})
	e.Path, size = e.Path+string(name), size+len(name)+1
	if !compressed {
		size = (size + 7) &^ 7
	}
	// Git goes by the length in the flags, so any other would show it another path.
	if !found || size > len(b) || len(e.Path) > longestPath || min(len(e.Path), nameLength) != int(flags&nameLength) {
		return e, 0
	}
	return e, size
}

// offsetNumber reads git's own variable-length number, and returns its size.
func offsetNumber(b []byte) (value, size int) {
	for i, c := range b[:min(len(b), 3)] {
		value = value<<7 | int(c&0x7f)
		if c&0x80 == 0 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

func (x *Index) parseExtensions(b []byte) error {
	for len(b) > 0 {
		if len(b) < 8 || uint64(binary.BigEndian.Uint32(b[4:])) > uint64(len(b)-8) {
			return ErrMalformed
		}
		body := b[8:][:binary.BigEndian.Uint32(b[4:])]
		switch string(b[:4]) {
		case "TREE":
			if _, ok := x.parseTree(body, "", 0); !ok {
				return ErrMalformed
			}
		case "link":
			x.Shared = hex.EncodeToString(body[:min(len(body), int(x.format))])
		}
		b = b[8+len(body):]
	}
	return nil
}

// parseTree reads a cached folder and those in it.
func (x *Index) parseTree(b []byte, parent string, depth int) (rest []byte, ok bool) {
	const deepest = 2048
	name, b, _ := bytes.Cut(b, []byte{0})
	counts, b, found := bytes.Cut(b, []byte{'\n'})
	entries, subtrees, _ := strings.Cut(string(counts), " ")
	path := strings.TrimPrefix(parent+"/"+string(name), "/")
	if !found || depth > deepest || len(path) > 2*deepest {
		return nil, false
	}
	if !strings.HasPrefix(entries, "-") {
		if len(b) < int(x.format) {
			return nil, false
		}
		x.Trees = append(x.Trees, Entry{Path: path, Mode: ModeTree, ID: hex.EncodeToString(b[:x.format])})
		b = b[x.format:]
	}
	count, err := strconv.Atoi(subtrees)
	for ok = err == nil; ok && count > 0; count-- {
		b, ok = x.parseTree(b, path, depth+1)
	}
	return b, ok
}

// AssumedUnchanged reports the mark of `git update-index --assume-unchanged`.
func (e Entry) AssumedUnchanged() bool { return binary.BigEndian.Uint16(e.flags)&assumeUnchanged != 0 }

// InWorkTree reports whether a checkout keeps a file for the entry up to date.
func (e Entry) InWorkTree() bool { return !e.Skipped() && e.Mode != modeSubmodule }

// Describes reports whether git has seen the entry's content in this file, which may be nil.
func (e Entry) Describes(file fs.FileInfo) bool {
	const modifyOffset, sizeOffset = 8, 36
	seconds, size := binary.BigEndian.Uint32(e.stat[modifyOffset:]), binary.BigEndian.Uint32(e.stat[sizeOffset:])
	// Git clears the size of a file that is as new as the index.
	return file != nil && seconds == uint32(file.ModTime().Unix()) && (size == 0 || size == uint32(file.Size()))
}

// Mark sets or clears that mark, and records s as the file's status. With the zero
// Stat, git compares the content at its next look. It reports whether anything changed.
func (e Entry) Mark(unchanged bool, s Stat) bool {
	before := string(e.stat) + string(e.flags)
	flags := binary.BigEndian.Uint16(e.flags) &^ assumeUnchanged
	if unchanged {
		flags |= assumeUnchanged
	}
	binary.BigEndian.PutUint16(e.flags, flags)
	for i, n := range [...]uint32{
		s.ChangeSeconds, s.ChangeNanoseconds, s.ModifySeconds, s.ModifyNanoseconds,
		s.Device, s.Inode, e.Mode, s.UID, s.GID, s.Size,
	} {
		binary.BigEndian.PutUint32(e.stat[4*i:], n)
	}
	return before != string(e.stat)+string(e.flags)
}

// Digest stands for what is staged, and for the user's marks on it. It leaves out what
// git has cached about the files.
func (x *Index) Digest() []byte {
	sum := sha256.New()
	var b []byte
	for _, e := range x.Entries {
		marks := e.extendedFlags()
		if e.SkippedForNow() {
			marks &^= skipWorkTree
		}
		b = binary.BigEndian.AppendUint32(b[:0], e.Mode)
		b = binary.BigEndian.AppendUint16(b, binary.BigEndian.Uint16(e.flags)&^extended)
		b = binary.BigEndian.AppendUint16(b, marks)
		b = append(append(b, e.ID...), e.Path...)
		sum.Write(b)
	}
	return sum.Sum(nil)
}

// Bytes returns the file with its marks and a new checksum.
func (x *Index) Bytes() []byte {
	body := x.data[:len(x.data)-int(x.format)]
	h := x.format.New()
	h.Write(body)
	return h.Sum(body)
}
