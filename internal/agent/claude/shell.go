package claude

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// runScript is the shell prefix.
func (r *run) runScript(ctx context.Context, call remote.Request) (remote.Process, error) {
	if len(call.Args) != 1 {
		return nil, fmt.Errorf("expected one script from Claude Code, got %d arguments", len(call.Args))
	}
	text := call.Args[0]
	if fromHarness(text, r.temp, call.Env) {
		// Without a prefix, Claude Code gives these to the same shell.
		return nil, launch.Become(r.HelperEnv(call.Env), "/bin/sh", "-c", text)
	}
	r.openScratchpad(launch.Env(call.Env).Get("CLAUDE_CODE_SESSION_ID"))
	s, err := r.Load()
	if err != nil {
		return nil, err
	}
	sc := parseScript(text, r.temp)
	if id, found := sc.ticketID(); found {
		return r.leave(ctx, s, call, sc, id)
	}
	if s.Policy.Commands.Mode.Value == policy.ModeOff && !r.Confined() {
		// The user's own ! commands pass no hook, and so have no ticket.
		return nil, launch.Become(r.CommandEnv(s, call.Env), r.shell, "-c", text)
	}
	return r.confine(ctx, s, call, sc)
}

// leave runs a script outside the sandbox, if its ticket is for just that.
func (r *run) leave(ctx context.Context, s *sandbox.Project, call remote.Request, sc script, id string) (remote.Process, error) {
	t, ok := r.Tickets.Redeem(id)
	if !ok {
		return launch.Refused(call.Files[2], launch.Spent)
	}
	body, same := sc.swap(t.Command, t.Plan.Script)
	if !same {
		return launch.Refused(call.Files[2], launch.Changed)
	}
	if sc.cwdFile != "" {
		body += recordCwd + quote(sc.cwdFile)
	}
	return r.Leave(ctx, s, call, t.Original(), t.Plan, []string{r.shell, "-c", body})
}

// cwdDescriptor carries the final working directory out of the sandbox, which
// cannot write Claude Code's file for it. It is the highest that zsh can name.
const cwdDescriptor = 9

// confine runs a script in the sandbox.
func (r *run) confine(ctx context.Context, s *sandbox.Project, call remote.Request, sc script) (remote.Process, error) {
	c := sandbox.Command{Args: []string{r.shell, "-c", sc.body}, Text: sc.command(), OnDenial: r.keepDenial, Explain: call.Files[2]}
	if sc.cwdFile == "" {
		return r.Start(ctx, s, call, c)
	}
	from, to, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	// The request's context ends with it, however that comes about.
	context.AfterFunc(ctx, func() { from.Close(); to.Close() })
	fd := strconv.Itoa(cwdDescriptor)
	c.Args[2] += " " + fd + ">&- && pwd -P >&" + fd
	c.Files = make([]*os.File, cwdDescriptor+1)
	copy(c.Files, call.Files[:3])
	c.Files[cwdDescriptor] = to
	p, err := r.Start(ctx, s, call, c)
	if err != nil {
		return nil, err
	}
	return launch.Then(p, func(exit engine.Exit) error {
		if exit.Code != 0 || exit.Signal != 0 {
			return nil // the directory stays
		}
		to.Close()
		return passCwd(from, sc.cwdFile)
	}), nil
}

// passCwd writes the directory that the script reported to Claude Code's file.
// The script may lie, but gains only what cd would give it: the next command
// starts there, under the same rules.
func passCwd(from *os.File, file string) error {
	const limit = 8 << 10
	// After `exit 0` nothing is in the pipe, and a background job may hold it open.
	if err := from.SetReadDeadline(time.Now().Add(time.Second)); err != nil {
		return err
	}
	line, _ := bufio.NewReader(io.LimitReader(from, limit)).ReadString('\n')
	dir, whole := strings.CutSuffix(line, "\n")
	if info, err := os.Stat(dir); !whole || !filepath.IsAbs(dir) || err != nil || !info.IsDir() {
		return nil
	}
	// Whatever is there already, a confined Claude Code could have linked elsewhere.
	if err := os.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = out.WriteString(line)
	return errors.Join(err, out.Close())
}

// openScratchpad lets commands write a conversation's scratchpad, if it has one,
// since the model is told to use it. The rest of the temp folder stays closed.
func (r *run) openScratchpad(id string) {
	if _, open := r.scratchpads.Load(id); open || id == "" || strings.Trim(id, "0123456789abcdef-") != "" {
		return
	}
	pads, _ := fs.Glob(os.DirFS(r.temp), "claude-*/*/"+id+"/scratchpad") // the pattern is well formed
	for _, pad := range pads {
		if dir := filepath.Join(r.temp, pad); fspath.Real(dir) == dir {
			r.AddScratch(dir)
			r.scratchpads.Store(id, true)
		}
	}
}
