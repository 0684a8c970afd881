package claude

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Launch runs Claude Code with args in the working directory, on this process's
// standard streams, and returns how it ended.
func Launch(ctx context.Context, args []string) (_ engine.Exit, err error) {
	l := launcher{env: os.Environ()}
	if l.args, err = parseArguments(args); err != nil {
		return engine.Exit{}, err
	}
	if l.site, err = project.Find("", l.env); err != nil {
		return engine.Exit{}, err
	}
	if err := l.findClient(ctx); err != nil {
		return engine.Exit{}, err
	}
	self, err := os.Executable()
	if err != nil {
		return engine.Exit{}, err
	}
	// From here on a signal must not keep the folder from being removed.
	signals := make(chan os.Signal, 8)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	defer signal.Stop(signals)

	f, remove, err := newFolder(filepath.Join(l.site.State, "claude"), self)
	if err != nil {
		return engine.Exit{}, fmt.Errorf("make a folder for this run: %w", err)
	}
	defer func() { err = errors.Join(err, remove()) }()
	cmd, err := l.prepare(ctx, f)
	if err != nil {
		return engine.Exit{}, err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	exit, err := supervise(cmd, signals)
	var id string
	if l.interactive() && readJSON(f.path(lastFile), &id) == nil {
		// Claude Code has just suggested a command that resumes without deadbolt.
		fmt.Fprintln(os.Stderr, "deadbolt: to resume in the sandbox: deadbolt claude --resume", report.Quote(id))
	}
	return exit, err
}

// launcher gathers what one launch needs.
type launcher struct {
	args   arguments
	env    environment
	site   project.Site
	client client
}

func (l *launcher) findClient(ctx context.Context) error {
	path, err := exec.LookPath("claude")
	if err != nil {
		return &engine.ExecError{Name: "claude", NotFound: true,
			Cause: "not found in PATH\n  to fix it: npm install --global @anthropic-ai/claude-code"}
	}
	l.client = client{path, l.env.without(prefixVariable)}
	return l.client.checkVersion(ctx)
}

// supervise runs the client in this process's group, so that the terminal's
// keys reach it directly, and passes on the signals that were meant for both.
func supervise(cmd *exec.Cmd, signals <-chan os.Signal) (engine.Exit, error) {
	if err := cmd.Start(); err != nil {
		return engine.Exit{}, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case sig := <-signals:
			if typed := sig == syscall.SIGINT || sig == syscall.SIGQUIT; !typed || !inForeground() {
				_ = cmd.Process.Signal(sig) // it may have just ended
			}
		case err := <-done:
			if cmd.ProcessState == nil {
				return engine.Exit{}, err
			}
			if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return engine.Exit{Signal: status.Signal()}, nil
			}
			return engine.Exit{Code: cmd.ProcessState.ExitCode()}, nil
		}
	}
}

func inForeground() bool {
	t := terminal.Open()
	defer t.Close()
	return t.InForeground()
}

// interactive reports whether Claude Code will show its dialogs.
func (l *launcher) interactive() bool {
	return !l.args.print && term.IsTerminal(int(os.Stdout.Fd()))
}

// findShell picks bash or zsh, as Claude Code would.
func findShell(env environment) (string, error) {
	for _, name := range []string{env.get("CLAUDE_CODE_SHELL"), env.get("SHELL"), "bash", "zsh"} {
		if base := filepath.Base(name); !hasAnyPrefix(base, "bash", "zsh") {
			continue
		}
		if path, err := exec.LookPath(name); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", errors.New("found neither bash nor zsh, one of which Claude Code needs")
}

// makeTemp returns a temp folder for Claude Code alone, which can be closed to
// commands even where the settings open /tmp. It is the same for each run,
// since a resumed conversation refers to output that is kept there.
func makeTemp(env environment) (string, error) {
	root := "/tmp"
	for _, name := range []string{"TMPDIR", "CLAUDE_CODE_TMPDIR"} {
		if dir := env.get(name); filepath.IsAbs(dir) {
			root = dir
		}
	}
	dir := filepath.Join(fspath.Real(root), "deadbolt-claude-"+strconv.Itoa(os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	var stat unix.Stat_t
	if err := unix.Lstat(dir, &stat); err != nil {
		return "", fmt.Errorf("%s: %w", dir, err)
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR || int(stat.Uid) != os.Getuid() || stat.Mode&0o077 != 0 {
		return "", fmt.Errorf("%s is not a private folder of yours: remove it, or set TMPDIR", report.Escape(dir))
	}
	return dir, nil
}

func configDir(s project.Site) string {
	if rest, ok := strings.CutPrefix(s.Getenv("CLAUDE_CONFIG_DIR"), "~/"); ok {
		return filepath.Join(s.Home, rest)
	}
	return s.Dir("CLAUDE_CONFIG_DIR", ".claude")
}
