//go:build linux || darwin

package call

import (
	"errors"
	"strconv"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
)

// A message is a list of strings, each after its size, and has its own size in front.
// A list within it is one such string. Package wire would need reflect.
const (
	sizeBytes  = 4
	maxMessage = 256 << 20
)

var errMalformed = errors.New("malformed message")

// Request is a caller's first message, and comes with its three standard descriptors.
// Each later one is a signal.
type Request struct {
	Args, Env  []string
	Dir        string
	Attributes posix.Attributes
}

// Answer is the one message to the caller.
type Answer struct {
	Code   int // meaningful when Signal is zero
	Signal syscall.Signal
	Become *BecomeError
}

// Fill reads exactly as many bytes as it is given.
type Fill func([]byte) error

func (r Request) message() []byte {
	numbers := []string{decimal(r.Attributes.Umask)}
	for _, l := range r.Attributes.Limits {
		numbers = append(numbers, decimal(l.Resource), decimal(l.Soft), decimal(l.Hard))
	}
	return message(join(r.Args...), join(r.Env...), r.Dir, join(numbers...))
}

// ReadRequest is for the other side.
func ReadRequest(fill Fill) (Request, error) {
	var d decoder
	f := d.read(fill, 4)
	r := Request{Args: d.split(f[0]), Env: d.split(f[1]), Dir: f[2]}
	numbers := d.split(f[3])
	if len(numbers)%3 != 1 {
		return r, d.fail(errMalformed)
	}
	r.Attributes.Umask = int(d.number(numbers[0]))
	for n := numbers[1:]; len(n) > 0; n = n[3:] {
		r.Attributes.Limits = append(r.Attributes.Limits, posix.Limit{Resource: int(d.number(n[0])), Soft: d.number(n[1]), Hard: d.number(n[2])})
	}
	return r, d.err
}

// ReadSignal is for the other side.
func ReadSignal(fill Fill) (syscall.Signal, error) {
	var d decoder
	sig := d.number(d.read(fill, 1)[0])
	return syscall.Signal(sig), d.err
}

// Message is for the other side.
func (a Answer) Message() []byte {
	var b BecomeError
	if a.Become != nil {
		b = *a.Become
	}
	return message(decimal(a.Code), decimal(a.Signal), b.Path, join(b.Args...), join(b.Env...))
}

func readAnswer(fill Fill) (Answer, error) {
	var d decoder
	f := d.read(fill, 5)
	a := Answer{Code: int(d.number(f[0])), Signal: syscall.Signal(d.number(f[1]))}
	if f[2] != "" {
		a.Become = &BecomeError{f[2], d.split(f[3]), d.split(f[4])}
	}
	return a, d.err
}

func decimal[N ~int | ~uint64](n N) string { return strconv.FormatUint(uint64(n), 10) }

func message(fields ...string) []byte { return []byte(join(join(fields...))) }

func join(fields ...string) string {
	var b []byte
	for _, f := range fields {
		n := len(f)
		b = append(append(b, byte(n), byte(n>>8), byte(n>>16), byte(n>>24)), f...)
	}
	return string(b)
}

func sizeIn(s string) int { return int(s[0]) | int(s[1])<<8 | int(s[2])<<16 | int(s[3])<<24 }

// decoder keeps the first error.
type decoder struct{ err error }

func (d *decoder) fail(err error) error {
	if d.err == nil {
		d.err = err
	}
	return d.err
}

// read returns that many fields, which are empty after an error.
func (d *decoder) read(fill Fill, fields int) []string {
	header := make([]byte, sizeBytes)
	if d.fail(fill(header)) == nil && sizeIn(string(header)) <= maxMessage {
		body := make([]byte, sizeIn(string(header)))
		if d.fail(fill(body)) == nil {
			if list := d.split(string(body)); len(list) == fields {
				return list
			}
		}
	}
	_ = d.fail(errMalformed)
	return make([]string, fields)
}

func (d *decoder) split(list string) (fields []string) {
	for len(list) >= sizeBytes && sizeIn(list) <= len(list)-sizeBytes {
		end := sizeBytes + sizeIn(list)
		fields, list = append(fields, list[sizeBytes:end]), list[end:]
	}
	if list != "" {
		_ = d.fail(errMalformed)
	}
	return fields
}

func (d *decoder) number(text string) uint64 {
	n, err := strconv.ParseUint(text, 10, 64)
	_ = d.fail(err)
	return n
}
