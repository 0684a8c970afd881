//go:build linux || darwin

package call

import (
	"bytes"
	"io"
	"math"
	"reflect"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
)

func from(b []byte) Fill {
	r := bytes.NewReader(b)
	return func(part []byte) error {
		_, err := io.ReadFull(r, part)
		return err
	}
}

func TestMessagesArriveAsSent(t *testing.T) {
	request := Request{[]string{"", "\xff\x00"}, []string{"A=b"}, "/", posix.Attributes{Umask: 0o27, Limits: []posix.Limit{{Resource: 7, Soft: 1, Hard: math.MaxUint64}}}}
	if got, err := ReadRequest(from(request.message())); err != nil || !reflect.DeepEqual(got, request) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, answer := range []Answer{{Code: 7}, {Signal: 9}, {Become: &BecomeError{"/bin/sh", []string{"sh", "a\x00b"}, nil}}} {
		if got, err := readAnswer(from(answer.Message())); err != nil || !reflect.DeepEqual(got, answer) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

// A confined agent can send anything.
func TestDamagedRequestIsRefusedOrChanged(t *testing.T) {
	request := Request{[]string{"ls"}, []string{"A=b"}, "/", posix.Attributes{Umask: 1, Limits: []posix.Limit{{}}}}
	whole := request.message()
	for i := range whole {
		if _, err := ReadRequest(from(whole[:i])); err == nil {
			t.Errorf("accepted the first %d bytes", i)
		}
		damaged := bytes.Clone(whole)
		damaged[i] ^= 0x81
		if got, err := ReadRequest(from(damaged)); err == nil && reflect.DeepEqual(got, request) {
			t.Errorf("did not read byte %d", i)
		}
	}
}
