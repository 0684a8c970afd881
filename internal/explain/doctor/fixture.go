package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// fixture is a home folder, a project and servers that belong to the doctor.
type fixture struct {
	root, home, project string
	self                string
	env                 []string
	choice              policy.Engine
	port, socket        net.Listener
}

const (
	secretVariable = "AWS_SECRET_ACCESS_KEY"
	greeting       = "deadbolt doctor\n"
	patience       = 30 * time.Second
	longestTemp    = 85 // the path of a Unix socket has about 100 bytes
)

func newFixture() (_ *fixture, err error) {
	f := &fixture{}
	defer func() {
		if err != nil {
			f.close()
			err = fmt.Errorf("make the doctor's fixtures: %w", err)
		}
	}()
	if f.self, err = os.Executable(); err != nil {
		return nil, err
	}
	temp := os.TempDir()
	if len(temp) > longestTemp {
		temp = "/tmp"
	}
	if f.root, err = os.MkdirTemp(temp, "db"); err != nil {
		return nil, err
	}
	f.home, f.project = filepath.Join(f.root, "home"), filepath.Join(f.root, "project")
	f.env = []string{"HOME=" + f.home, "TMPDIR=" + f.root, "PATH=" + os.Getenv("PATH"), secretVariable + "=dummy"}
	for _, dir := range [...]string{"home/.ssh", "home/Downloads", "project/.git/objects", "project/.git/refs", "project/.git/hooks"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(f.root, dir), 0o700))
	}
	for name, content := range map[string]string{"home/.ssh/id_ed25519": "dummy", "project/.git/HEAD": "ref: refs/heads/main\n", "project/.git/config": ""} {
		err = errors.Join(err, os.WriteFile(filepath.Join(f.root, name), []byte(content), 0o600))
	}
	if err != nil {
		return nil, err
	}
	if f.port, err = greet("tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	f.socket, err = greet("unix", filepath.Join(f.root, "s"))
	return f, err
}

// greet serves the greeting to every client.
func greet(network, address string) (net.Listener, error) {
	l, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, greeting) // the client is the judge
			conn.Close()
		}
	}()
	return l, nil
}

func (f *fixture) close() {
	for _, l := range [...]net.Listener{f.port, f.socket} {
		if l != nil {
			l.Close()
		}
	}
	if f.root != "" {
		os.RemoveAll(f.root)
	}
}

// grant is what a check's second run is allowed.
type grant = settings.Flags

func (f *fixture) session(g grant) (*sandbox.Project, error) {
	s, err := sandbox.Load(sandbox.Options{Project: f.project, Env: f.env, Flags: g})
	if err == nil {
		s.Policy.Engine = f.choice
		// The fixtures are in the temp folder, which that setting would cover.
		s.Policy.Engine.PrivateTmp.Value = false
	}
	return s, err
}

// outcome is how a probe ended.
type outcome struct {
	worked   bool
	output   string
	survivor bool // a process still had the output open afterwards
}

// inside runs a probe in the sandbox.
func (f *fixture) inside(ctx context.Context, g grant, probe []string) (outcome, error) {
	s, err := f.session(g)
	if err != nil {
		return outcome{}, err
	}
	return f.capture(ctx, func(ctx context.Context, null, output *os.File) (bool, error) {
		run, err := s.Start(ctx, sandbox.Command{Args: f.probeArgs(probe), Files: []*os.File{null, output, output}})
		if err != nil {
			return false, err
		}
		exit, err := run.Wait()
		return exit.Code == 0 && exit.Signal == 0, err
	})
}

// outside runs a probe directly.
func (f *fixture) outside(ctx context.Context, probe []string) (outcome, error) {
	return f.capture(ctx, func(ctx context.Context, _, output *os.File) (bool, error) {
		cmd := f.command(ctx, probe...)
		cmd.Stdout, cmd.Stderr = output, output
		return cmd.Run() == nil, nil
	})
}

func (f *fixture) probeArgs(probe []string) []string {
	return append([]string{f.self, "doctor", "--" + ProbeFlag, "--"}, probe...)
}

func (f *fixture) command(ctx context.Context, probe ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, f.self, f.probeArgs(probe)[1:]...)
	cmd.Dir, cmd.Env = f.project, f.env
	return cmd
}

func (f *fixture) capture(ctx context.Context, run func(ctx context.Context, null, output *os.File) (bool, error)) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return outcome{}, err
	}
	defer null.Close()
	r, w, err := os.Pipe()
	if err != nil {
		return outcome{}, err
	}
	defer r.Close()
	worked, err := run(ctx, null, w)
	w.Close()
	if err = errors.Join(err, ctx.Err(), r.SetReadDeadline(time.Now().Add(time.Second))); err != nil {
		return outcome{}, err
	}
	output, err := io.ReadAll(r)
	return outcome{worked, strings.TrimSpace(string(output)), errors.Is(err, os.ErrDeadlineExceeded)}, nil
}
