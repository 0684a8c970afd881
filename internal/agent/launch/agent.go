package launch

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Agent describes one coding agent.
type Agent struct {
	Name    string // of its program, and of deadbolt's command for it
	Title   string
	Package string // on npm

	// Tested is the version that the tests run. An older one is refused, since it
	// may lack the seam or let a command through when that fails.
	Tested string

	// Manifest is the place of its package.json, from the folder of its program. It
	// spares asking for the version, which can take seconds.
	Manifest string

	// Secrets names the variables that hold its login. No command gets them, inside
	// the sandbox or outside, unless passEnv lists them.
	Secrets []string

	// Prepare points the agent at the launcher, by changing l.Args and l.Env.
	Prepare func(ctx context.Context, l *Launch) error
}

// Installed is an agent's program.
type Installed struct {
	Path    string
	Version string
}

// Locate looks for the agent on PATH without running it. The version is empty unless
// its package says.
func (a Agent) Locate() (Installed, error) {
	path, err := exec.LookPath(a.Name)
	if err != nil || !filepath.IsAbs(path) {
		return Installed{}, &engine.ExecError{Name: a.Name, NotFound: true, Cause: "not found in PATH\n  to fix it: " + a.Install()}
	}
	return Installed{Path: path, Version: a.packagedVersion(path)}, nil
}

// Find is Locate, and asks the program for its version if need be.
func (a Agent) Find(ctx context.Context, env Env) (Installed, error) {
	found, err := a.Locate()
	if err != nil || found.Version != "" {
		return found, err
	}
	path := found.Path
	// In the root folder, no project's configuration can have a say.
	out, err := found.Query(ctx, "/", env, "", "--version")
	if err != nil {
		return found, fmt.Errorf("%s --version: %w", path, err)
	}
	if found.Version = versionIn(out); found.Version == "" {
		return found, fmt.Errorf("%s --version names no version, so it may not be %s\n  to fix it: %s", path, a.Title, a.Install())
	}
	return found, nil
}

func (a Agent) packagedVersion(program string) string {
	var manifest struct{ Name, Version string }
	data, err := os.ReadFile(filepath.Join(filepath.Dir(fspath.Real(program)), a.Manifest))
	if err != nil || json.Unmarshal(data, &manifest) != nil || manifest.Name != a.Package {
		return ""
	}
	return versionIn([]byte(manifest.Version))
}

func versionIn(text []byte) string { return string(regexp.MustCompile(`\d+\.\d+\.\d+`).Find(text)) }

// Install is the command that installs or updates the agent.
func (a Agent) Install() string { return "npm install --global " + a.Package }

// Compare is negative for a version older than the tested one, and positive for a newer.
func (a Agent) Compare(version string) int {
	numbers := func(version string) []int {
		var major, minor, patch int
		_, _ = fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch) // Find has checked the form
		return []int{major, minor, patch}
	}
	return slices.Compare(numbers(version), numbers(a.Tested))
}

// Query runs the program for an answer.
func (p Installed) Query(ctx context.Context, dir string, env Env, input string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.Path, args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.WaitDelay = dir, env, strings.NewReader(input), time.Second
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, report.Escape(string(bytes.TrimSpace(exit.Stderr))))
	}
	return out, err
}

// Converse is Query for a server, which would drop its work at the end of its input.
// That stays open until done has accepted a line of the output.
func (p Installed) Converse(ctx context.Context, dir string, env Env, input string, done func(line []byte) bool, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, p.Path, args...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = dir, env, &stderr, time.Second
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { in.Close(); out.Close() })()
	_, _ = io.WriteString(in, input) // a server that has ended shows below
	answered := false
	for lines := bufio.NewReader(out); !answered; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			break
		}
		answered = done(line)
	}
	in.Close()
	if err := cmd.Wait(); !answered {
		return errors.Join(errors.New("no answer: "+report.Escape(strings.TrimSpace(stderr.String()))), err)
	}
	return nil
}
