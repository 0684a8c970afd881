package gitindex

import (
	"encoding/binary"
	"slices"
)

const (
	// lentDevice stands in an entry's device field, which git does not compare, while
	// its skip-worktree bit is deadbolt's and not the user's.
	lentDevice   = 0xdeadb017
	deviceOffset = 16
)

func (e Entry) extendedFlags() uint16 {
	if binary.BigEndian.Uint16(e.flags)&extended == 0 {
		return 0
	}
	return binary.BigEndian.Uint16(e.raw[statSize+len(e.ID)/2+2:])
}

// Skipped reports the mark of `git update-index --skip-worktree`.
func (e Entry) Skipped() bool { return e.extendedFlags()&skipWorkTree != 0 }

// SkippedForNow reports whether that mark was set by Skipping.
func (e Entry) SkippedForNow() bool { return e.Skipped() && isLent(e.stat) }

// isLent reports whether the first bytes of an entry are those that Skipping leaves.
func isLent(stat []byte) bool { return binary.BigEndian.Uint32(stat[deviceOffset:]) == lentDevice }

// Matches reports whether a file's size and time are those that git has recorded.
func (e Entry) Matches(size, modified int64) bool {
	const modifiedOffset, sizeOffset = 8, 36
	return binary.BigEndian.Uint32(e.stat[sizeOffset:]) == uint32(size) && binary.BigEndian.Uint32(e.stat[modifiedOffset:]) == uint32(modified)
}

// Skipping returns the file with the skip-worktree mark on just the entries for which
// skip is true, or nil if that is how it is.
func (x *Index) Skipping(skip func(Entry) bool) []byte {
	const plainVersion, extendedVersion, compressedVersion = 2, 3, 4
	order := binary.BigEndian
	version := order.Uint32(x.data[4:])
	out := append(make([]byte, 0, len(x.data)+1024), x.data[:headerSize]...)
	changed, anyExtended, end := false, false, headerSize
	var device uint32 // the neighbours', for an entry that gets its own back
	if i := slices.IndexFunc(x.Entries, func(e Entry) bool { return !isLent(e.stat) }); i >= 0 {
		device = order.Uint32(x.Entries[i].stat[deviceOffset:])
	}
	for _, e := range x.Entries {
		end += len(e.raw)
		flags := e.extendedFlags()
		switch want := skip(e); {
		case want == e.Skipped():
			out = append(out, e.raw...)
		case want:
			flags, changed = flags|skipWorkTree, true
			out = e.appendWith(out, flags, lentDevice, version == compressedVersion)
		default:
			flags, changed = flags&^skipWorkTree, true
			out = e.appendWith(out, flags, device, version == compressedVersion)
		}
		anyExtended = anyExtended || flags != 0
	}
	if !changed {
		return nil
	}
	if version != compressedVersion {
		if version = plainVersion; anyExtended {
			version = extendedVersion
		}
		order.PutUint32(out[4:], version)
	}
	for rest := x.data[end : len(x.data)-int(x.format)]; len(rest) > 0; {
		size := 8 + int(order.Uint32(rest[4:]))
		// These two only give offsets of entries, to read them faster.
		if name := string(rest[:4]); name != "EOIE" && name != "IEOT" {
			out = append(out, rest[:size]...)
		}
		rest = rest[size:]
	}
	h := x.format.New()
	h.Write(out)
	return h.Sum(out)
}

func (e Entry) appendWith(out []byte, extendedFlags uint16, device uint32, compressed bool) []byte {
	order, start, fixed := binary.BigEndian, len(out), statSize+len(e.ID)/2
	out = append(out, e.raw[:fixed]...)
	order.PutUint32(out[start+deviceOffset:], device)
	flags, name := order.Uint16(e.flags), e.raw[fixed+2:]
	if flags&extended != 0 {
		name = name[2:]
	}
	if extendedFlags == 0 {
		out = order.AppendUint16(out, flags&^extended)
	} else {
		out = order.AppendUint16(order.AppendUint16(out, flags|extended), extendedFlags)
	}
	if compressed {
		return append(out, name...)
	}
	out = append(out, e.Path...)
	return append(out, make([]byte, 8-(len(out)-start)%8)...)
}

// WithoutLentMarks returns an index as it was before Skipping, or else data itself.
func WithoutLentMarks(data []byte) []byte {
	if x, err := ParseEither(data); err == nil {
		if cleared := x.Skipping(func(e Entry) bool { return e.Skipped() && !e.SkippedForNow() }); cleared != nil {
			return cleared
		}
	}
	return data
}
