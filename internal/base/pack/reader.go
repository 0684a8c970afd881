//go:build linux || darwin

package pack

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path"
)

// Loss says what a pack lacks.
type Loss uint8

// The losses, from small to large.
const (
	LostNothing Loss = iota
	LostContent      // some records lack their content
	LostRecords      // the last changes have no records
)

// Header is the start of a pack.
type Header struct {
	Limit int64
	Loss  Loss
}

// Init writes the header of a new pack.
func Init(f *os.File, h Header) error {
	var b [Start]byte
	copy(b[:], magic)
	order.PutUint64(b[limitAt:], uint64(h.Limit))
	b[lossAt] = byte(h.Loss)
	_, err := f.WriteAt(b[:], 0)
	return err
}

var errNoPack = errors.New("the history in the state folder cannot be written")

// ReadHeader fails for a file that is not a pack of this version.
func ReadHeader(f *os.File) (Header, error) {
	var b [Start]byte
	if n, err := f.ReadAt(b[:], 0); n == 0 && errors.Is(err, io.EOF) {
		return Header{}, errNoPack
	} else if err != nil && !errors.Is(err, io.EOF) {
		return Header{}, err
	}
	if string(b[:len(magic)]) != magic {
		return Header{}, fmt.Errorf("%s is damaged, or in a newer format", f.Name())
	}
	return Header{int64(order.Uint64(b[limitAt:])), Loss(b[lossAt])}, nil
}

// Records reads the records from the offset at, up to the first that is not
// whole. The record is valid until the next is read.
func Records(f *os.File, at int64) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		info, err := f.Stat()
		if err != nil {
			yield(nil, err)
			return
		}
		r := reader{file: f, at: at, size: info.Size()}
		for r.at+headSize <= r.size {
			whole, err := r.next()
			if err != nil {
				yield(nil, fmt.Errorf("read %s: %w", f.Name(), err))
			}
			if !whole || !yield(&r.record, nil) {
				return
			}
		}
	}
}

type reader struct {
	file     *os.File
	at, size int64
	in       *bufio.Reader
	names    []byte
	record   Record
}

var errDamaged = errors.New("a record is damaged")

func (r *reader) next() (whole bool, err error) {
	if r.in == nil {
		r.in = bufio.NewReaderSize(io.NewSectionReader(r.file, r.at, r.size), 32<<10)
	}
	var head [headSize]byte
	if _, err := io.ReadFull(r.in, head[:]); err != nil {
		return false, unlessCut(err)
	}
	rec := &r.record
	pathSize, toSize := rec.parse(head[:], r.at)
	namesEnd := r.at + int64(headSize+pathSize+toSize)
	switch {
	case rec.Op == 0: // large content is written before its head
		return false, nil
	case rec.Op > Left || rec.DataSize < 0 || namesEnd > rec.DataAt:
		return false, errDamaged
	case rec.DataSize > r.size-rec.DataAt:
		return false, nil
	}
	r.names = append(r.names[:0], make([]byte, pathSize+toSize)...)
	if _, err := io.ReadFull(r.in, r.names); err != nil {
		return false, unlessCut(err)
	}
	rec.Path, rec.To = string(r.names[:pathSize]), string(r.names[pathSize:])
	if hasTo := rec.Op == Move || rec.Op == Exchange; !isClean(rec.Path) || hasTo && !isClean(rec.To) {
		return false, errDamaged
	}
	if r.at = rec.End(); r.at-namesEnd <= int64(r.in.Buffered()) {
		_, err = r.in.Discard(int(r.at - namesEnd))
	} else {
		r.in.Reset(io.NewSectionReader(r.file, r.at, r.size))
	}
	return err == nil, err
}

// unlessCut accepts that the writer has taken back a record that it could not finish.
func unlessCut(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}

func isClean(p string) bool { return path.IsAbs(p) && path.Clean(p) == p }

// SetLimit changes the limit of a pack that is being written. Its writer sees
// that within a mebibyte.
func SetLimit(f *os.File, limit int64) error {
	_, err := f.WriteAt(order.AppendUint64(nil, uint64(limit)), limitAt)
	return err
}

// SetStatus changes the status of the record at an offset.
func SetStatus(f *os.File, at int64, s Status) error {
	_, err := f.WriteAt([]byte{byte(s)}, at+statusAt)
	return err
}
