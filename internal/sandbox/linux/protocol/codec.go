//go:build linux

package protocol

import (
	"encoding/binary"
	"errors"
	"reflect"
)

// The codec writes a value's fields in order, with no description of its type:
// both ends are the same program. JSON would change arguments that are not
// UTF-8, and gob compiles each type on first use, which is start-up time.

var errMalformed = errors.New("malformed message")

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
