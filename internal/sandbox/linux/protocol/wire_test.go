//go:build linux

package protocol

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/wire"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
)

// fill sets every field that a message can hold, so that adding one which the
// codec cannot carry fails here and not in a user's run.
func fill(t *testing.T, v reflect.Value) {
	t.Helper()
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(-77)
	case v.CanUint():
		v.SetUint(200)
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString("not UTF-8: \xff")
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem())
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(t, v.Index(1))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(t, v.Field(i))
		}
	default:
		t.Fatalf("the codec cannot carry a %s", v.Type())
	}
}

func roundTrip[M Order | Event](t *testing.T) {
	t.Helper()
	var sent M
	fill(t, reflect.ValueOf(&sent).Elem())
	data := wire.Marshal(sent)
	if got, err := wire.Unmarshal[M](data); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("sent %+v, got %+v, %v", sent, got, err)
	}
	other := bytes.Clone(data)
	other[wire.HeaderSize-1]++
	if _, err := wire.Unmarshal[M](other); !errors.Is(err, wire.ErrVersion) {
		t.Errorf("a message of another version: %v", err)
	}
	for size := range len(data) {
		if _, err := wire.Unmarshal[M](data[:size]); err == nil {
			t.Fatalf("%d of %d bytes passed for a message", size, len(data))
		}
	}
}

func TestCodec(t *testing.T) {
	roundTrip[Order](t)
	roundTrip[Event](t)
}

func TestLargeMessageWithDescriptor(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	supervisor, inside := Connect(pair[0]), &Init{fd: pair[1]}
	defer inside.Close()
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		t.Fatal(err)
	}
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	sent := Order{Open: &Open{Plan: plan.Plan{Home: strings.Repeat("x", 3<<20)}}}
	go func() {
		if err := supervisor.Send(sent, pipe[1]); err != nil {
			t.Error(err)
		}
		supervisor.Close()
	}()
	got, fds, err := inside.Receive()
	if err != nil || len(fds) != 1 || !reflect.DeepEqual(got, sent) {
		t.Fatalf("descriptors %v, error %v", fds, err)
	}
	defer unix.Close(fds[0])
	text := make([]byte, 2)
	_, _ = unix.Write(fds[0], []byte("hi"))
	if _, err := unix.Read(pipe[0], text); err != nil || !bytes.Equal(text, []byte("hi")) {
		t.Errorf("the descriptor gave %q, %v", text, err)
	}
	if _, _, err := inside.Receive(); !errors.Is(err, io.EOF) {
		t.Errorf("after the close: %v", err)
	}
}
