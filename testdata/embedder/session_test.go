package embedder

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt"
)

type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func TestSession(t *testing.T) {
	for _, name := range []string{"", "named"} {
		t.Run(name, func(t *testing.T) {
			session := &deadbolt.Session{Name: name, Project: t.TempDir()}
			defer session.Close()
			in := func(ctx context.Context, script string) *deadbolt.Cmd {
				cmd := deadbolt.Command(ctx, "sh", "-c", script)
				cmd.Session = session
				return cmd
			}
			if out, err := in(t.Context(), "mkdir sub; sleep 901 & echo $! >pid; echo started").Output(); err != nil || string(out) != "started\n" {
				t.Fatalf("%q, %v", out, err)
			}

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			cancelled := in(ctx, "sleep 902 & echo ready; wait")
			cancelled.Stdout = cancelOnWrite(cancel)
			if err := cancelled.Run(); !errors.Is(err, context.Canceled) {
				t.Errorf("the cancelled command: %v", err)
			}

			// Dir does not change the project.
			next := in(t.Context(), `kill -0 $(cat ../pid) && echo "$OWN" >../own`)
			next.Dir, next.Env = filepath.Join(session.Project, "sub"), append(os.Environ(), "OWN=mine")
			if err := next.Run(); err != nil || !exists(session.Project+"/own") {
				t.Errorf("the next command: %v", err)
			}
			stranger := in(t.Context(), "true")
			if stranger.Config.Project = t.TempDir(); stranger.Run() == nil {
				t.Error("a command of another project has run")
			}
			all, err := session.Processes()
			sleeps := func(p deadbolt.Process) bool { return strings.Contains(p.CommandLine, "sleep 901") }
			if err != nil || len(all) != 1 || !slices.ContainsFunc(all, sleeps) {
				t.Errorf("%+v, %v", all, err)
			}

			if err := session.Close(); err != nil {
				t.Error(err)
			}
			if all, err := session.Processes(); err != nil || len(all) > 0 || in(t.Context(), "true").Run() == nil {
				t.Errorf("after Close: %+v, %v", all, err)
			}
		})
	}
}

func TestSessionSeesASliceThatIsUsedAgain(t *testing.T) {
	session := &deadbolt.Session{Project: t.TempDir()}
	defer session.Close()
	hidden := make([]string, 1)
	for _, name := range []string{"a", "b"} {
		if err := os.WriteFile(filepath.Join(session.Project, name), []byte(name), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// The first run changes the disk, so only the second leaves rules that could be used again.
	for _, c := range [][2]string{{"a", "b"}, {"a", "b"}, {"a", "b"}, {"b", "a"}} {
		hidden[0] = filepath.Join(session.Project, c[0])
		cmd := deadbolt.Command(t.Context(), "cat", "a", "b")
		cmd.Session, cmd.Config.DenyRead = session, hidden
		if out, _ := cmd.Output(); string(out) != c[1] {
			t.Errorf("with %s hidden, it read %q", c[0], out)
		}
	}
}
