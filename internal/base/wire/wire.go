// Package wire encodes the messages between two processes of the same program.
// It writes a value's fields in order, with no description of its type. JSON
// would change arguments that are not UTF-8, and gob compiles each type on first
// use, which is start-up time.
package wire

import (
	"encoding/binary"
	"errors"
	"reflect"
)

// A message is a header and a body. The header holds the body's size and then
// the version, which changes with the encoding or with a message's fields.
const (
	HeaderSize = 5
	version    = 1
	maxBody    = 256 << 20
)

// The errors about what was received.
var (
	ErrMalformed = errors.New("malformed message")
	ErrVersion   = errors.New("a message from another version of deadbolt")
)

// Marshal returns a message with its header.
func Marshal[M any](message M) []byte {
	b := encode(make([]byte, HeaderSize, 512), reflect.ValueOf(message))
	binary.LittleEndian.PutUint32(b, uint32(len(b)-HeaderSize))
	b[HeaderSize-1] = version
	return b
}

// Read decodes one message. fill reads exactly as many bytes as it is given.
func Read[M any](fill func([]byte) error) (message M, err error) {
	var header [HeaderSize]byte
	if err := fill(header[:]); err != nil {
		return message, err
	}
	size := binary.LittleEndian.Uint32(header[:])
	if header[HeaderSize-1] != version {
		return message, ErrVersion
	} else if size > maxBody {
		return message, ErrMalformed
	}
	d := decoder{rest: make([]byte, size)}
	if err := fill(d.rest); err != nil {
		return message, err
	}
	if d.decode(reflect.ValueOf(&message).Elem()); d.bad || len(d.rest) > 0 {
		return message, ErrMalformed
	}
	return message, nil
}

// Unmarshal is the reverse of Marshal.
func Unmarshal[M any](b []byte) (M, error) {
	message, err := Read[M](func(part []byte) error {
		if len(b) < len(part) {
			return ErrMalformed
		}
		b = b[copy(part, b):]
		return nil
	})
	if err == nil && len(b) > 0 {
		err = ErrMalformed
	}
	return message, err
}

func encode(b []byte, v reflect.Value) []byte {
	switch {
	case v.CanInt():
		return binary.AppendVarint(b, v.Int())
	case v.CanUint():
		return binary.AppendUvarint(b, v.Uint())
	}
	switch v.Kind() {
	case reflect.Bool:
		return append(b, flag(v.Bool()))
	case reflect.String:
		return append(binary.AppendUvarint(b, uint64(v.Len())), v.String()...)
	case reflect.Pointer:
		if b = append(b, flag(!v.IsNil())); !v.IsNil() {
			b = encode(b, v.Elem())
		}
	case reflect.Slice:
		b = binary.AppendUvarint(b, uint64(v.Len()))
		if holdsBytes(v) {
			return append(b, v.Bytes()...)
		}
		for i := range v.Len() {
			b = encode(b, v.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			b = encode(b, v.Field(i))
		}
	default:
		panic("wire: cannot send a " + v.Type().String())
	}
	return b
}

func holdsBytes(slice reflect.Value) bool { return slice.Type().Elem().Kind() == reflect.Uint8 }

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.bad = true
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// length reads a count of things that each take at least one byte.
func (d *decoder) length() int {
	n := d.number()
	if n > uint64(len(d.rest)) {
		d.bad = true
		return 0
	}
	return int(n)
}

func (d *decoder) decode(v reflect.Value) {
	switch kind := v.Kind(); {
	case v.CanInt():
		zigzag := d.number()
		v.SetInt(int64(zigzag>>1) ^ -int64(zigzag&1))
	case v.CanUint():
		v.SetUint(d.number())
	case kind == reflect.Bool:
		v.SetBool(d.number() != 0)
	case kind == reflect.String:
		n := d.length()
		v.SetString(string(d.rest[:n]))
		d.rest = d.rest[n:]
	case kind == reflect.Pointer && d.number() != 0:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(v.Elem())
	case kind == reflect.Slice && holdsBytes(v):
		if n := d.length(); n > 0 {
			v.SetBytes(d.rest[:n:n])
			d.rest = d.rest[n:]
		}
	case kind == reflect.Slice:
		n := d.length()
		v.Grow(n)
		v.SetLen(n)
		for i := range n {
			d.decode(v.Index(i))
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			d.decode(v.Field(i))
		}
	}
}
