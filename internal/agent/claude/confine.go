package claude

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// cwdDescriptor carries the final working directory out of the sandbox, which
// cannot write Claude Code's file for it. It is the highest that zsh can name.
const cwdDescriptor = 9

// confine runs a script in the sandbox.
func (r run) confine(ctx context.Context, s *sandbox.Session, sc script) (engine.Exit, error) {
	s.Notices = nil // they were shown at the start
	r.guardTemp(s.Policy)
	dir, err := os.Getwd()
	if err != nil {
		return engine.Exit{}, err
	}
	denials := relay{folder: r.folder, seen: map[report.Key]bool{}}
	c := sandbox.Command{
		Args: []string{r.Shell, "-c", sc.body}, Text: sc.command(), Dir: dir, Env: r.commandEnv(s.Policy),
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}, OnDenial: denials.add, Explain: os.Stderr,
	}
	if sc.cwdFile == "" {
		return wait(ctx, s, c)
	}
	from, to, err := os.Pipe()
	if err != nil {
		return engine.Exit{}, err
	}
	defer from.Close()
	fd := strconv.Itoa(cwdDescriptor)
	c.Args[2] += " " + fd + ">&- && pwd -P >&" + fd
	c.Files = append(append(c.Files, make([]*os.File, cwdDescriptor-len(c.Files))...), to)
	exit, err := wait(ctx, s, c)
	to.Close()
	if err != nil {
		return exit, err
	}
	return exit, passCwd(from, sc.cwdFile)
}

// wait runs the command and passes on the signals with which Claude Code ends it.
func wait(ctx context.Context, s *sandbox.Session, c sandbox.Command) (engine.Exit, error) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer close(signals)
	defer signal.Stop(signals)
	started, err := s.Start(ctx, c)
	if err != nil {
		return engine.Exit{}, err
	}
	go func() {
		for sig := range signals {
			if sig, ok := sig.(syscall.Signal); ok {
				_ = started.Signal(sig) // it may have just ended
			}
		}
	}()
	return started.Wait()
}

// passCwd writes the directory that the script reported to Claude Code's file.
// The script may lie, but gains only what cd would give it: the next command
// starts there, under the same rules.
func passCwd(from *os.File, file string) error {
	const limit = 8 << 10
	// On macOS a process can outlive the sandbox's end and hold the pipe open.
	if err := from.SetReadDeadline(time.Now().Add(time.Second)); err != nil {
		return err
	}
	line, _ := bufio.NewReader(io.LimitReader(from, limit)).ReadString('\n')
	dir, whole := strings.CutSuffix(line, "\n")
	if info, err := os.Stat(dir); !whole || !filepath.IsAbs(dir) || err != nil || !info.IsDir() {
		return nil // as after a command that failed: the directory stays
	}
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	_, err = out.WriteString(line)
	return errors.Join(err, out.Close())
}

// guardTemp keeps commands out of Claude Code's temp folder where the settings
// would let them in. Otherwise it opens the conversation's scratchpad there, if
// there is one, since the model is told to use it.
func (r run) guardTemp(p *policy.Policy) {
	rule := policy.PathRule{Base: r.Temp, Source: policy.Source{Key: "Claude Code's temp folder"}}
	if policy.NewMatcher(p.Files, false).Write(r.Temp).Allowed() {
		rule.Role, rule.Final = policy.RoleOwn, true
		p.Files.Protect = append(p.Files.Protect, rule)
		return
	}
	id := r.env.get("CLAUDE_CODE_SESSION_ID")
	if id == "" || strings.Trim(id, "0123456789abcdef-") != "" {
		return
	}
	pads, _ := fs.Glob(os.DirFS(r.Temp), "claude-*/*/"+id+"/scratchpad") // the pattern is well formed
	for _, pad := range pads {
		if rule.Base = filepath.Join(r.Temp, pad); fspath.Real(rule.Base) == rule.Base {
			p.Files.AllowWrite = append(p.Files.AllowWrite, rule)
		}
	}
}
