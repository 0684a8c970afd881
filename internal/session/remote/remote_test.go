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
		fmt.Fprintf(r.Files[4], "%q %v\n", r.Args, r.Files[1] == nil)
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
		if exit, err := Call(socket, []string{c.name}, []*os.File{2: out, 4: out}); err != nil || exit.Code != c.code {
			t.Errorf("%q: %+v, %v", c.name, exit, err)
		}
	}
	if got, _ := os.ReadFile(out.Name()); string(got) != `["\xff"] true`+"\ndeadbolt: no good\n" {
		t.Errorf("the server wrote %q", got)
	}
}
