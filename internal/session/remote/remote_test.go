//go:build linux || darwin

package remote

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/session/call"
)

func TestCall(t *testing.T) {
	dir := t.TempDir()
	if runtime.GOOS == "linux" {
		dir = filepath.Join(dir, strings.Repeat("long", 40))
	}
	socket := filepath.Join(dir, "s")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	l, err := Listen(socket)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	go Serve(t.Context(), l, func(_ context.Context, r Request) (Process, error) {
		if r.Args[0] == "fail" {
			return nil, errors.New("no good")
		}
		fmt.Fprintf(r.Files[1], "%q\n", r.Args)
		return Ended{Code: 7}, nil
	})
	out, err := os.Create(filepath.Join(dir, "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	for _, c := range []struct {
		name string
		code int
	}{{"\xff", 7}, {"fail", 125}} {
		conn, err := call.Dial(socket, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if err := conn.Start([]string{c.name}, [3]int{0, int(out.Fd()), int(out.Fd())}); err != nil {
			t.Fatal(err)
		}
		if exit, err := conn.Wait(); err != nil || exit.Code != c.code {
			t.Errorf("%q: %+v, %v", c.name, exit, err)
		}
	}
	if got, _ := os.ReadFile(out.Name()); string(got) != `["\xff"]`+"\ndeadbolt: no good\n" {
		t.Errorf("the server wrote %q", got)
	}
}

func TestCallerRunsOutOfPatience(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	l, err := Listen(socket)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := call.Dial(socket, time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.Wait(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("with a silent server: %v", err)
	}
	l.Close()
	if _, err := conn.Wait(); !errors.Is(err, call.ErrLost) {
		t.Errorf("with one that has gone: %v", err)
	}
}
