package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func startRow(w *world) ([]contender, error) {
	dir, err := w.project("start")
	return each(slices.Concat([]sandbox{bareBwrap(), w.session(dir)}, w.guardOnAndOff(), []sandbox{undoOff(), layersOff()}, w.theirs()), func(s sandbox) ([]float64, error) {
		return milliseconds(w.inside(s, dir, "true"))
	}), err
}

// largeRow compares each sandbox with itself in an empty project.
func largeRow(w *world) ([]contender, error) {
	empty, emptyErr := w.project("empty")
	large, err := w.project("large")
	if err := errors.Join(emptyErr, err); err != nil {
		return nil, err
	}
	for repository := range max(1, 500/w.fraction) {
		dir := filepath.Join(large, fmt.Sprint("group", repository%20), fmt.Sprint("repository", repository))
		files := map[string]string{}
		for i := range 600 {
			files[fmt.Sprintf("src/%d/%d.js", i%12, i)] = ""
		}
		if err := errors.Join(writeFiles(dir, files), w.shell(dir, "git init -q")); err != nil {
			return nil, err
		}
	}
	var all []contender
	for _, s := range slices.Concat(w.guardOnAndOff(), w.theirs()) {
		for _, dir := range []string{empty, large} {
			all = append(all, contender{name: s.name + ", " + filepath.Base(dir), base: s.name + ", empty", peer: s.peer,
				sample: func() ([]float64, error) { return milliseconds(w.inside(s, dir, "true")) }})
		}
	}
	return all, settle(large)
}

// failureRow has a withheld variable that no file names, so that the search never ends early.
func failureRow(w *world) ([]contender, error) {
	dir, err := w.project("failure")
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for i := range 1000 / w.fraction {
		files[fmt.Sprintf("src/%d/%d.js", i%20, i)] = strings.Repeat("export const value = compute(input)\n", 150)
	}
	ending := func(name string, status int) contender {
		script := fmt.Sprintf("JWT_SECRET=dummy deadbolt run expr %d; test $? = %d", 1-status, status)
		return contender{name: name, sample: func() ([]float64, error) { return milliseconds(w.command(dir, "sh", "-c", script)) }}
	}
	return []contender{ending("deadbolt, success", 0), ending("deadbolt, failure", 1)}, writeFiles(dir, files)
}

func agentRow(w *world) ([]contender, error) {
	const script = "true && echo done"
	dir, err := w.project("agent")
	if err != nil {
		return nil, err
	}
	calls, err := w.launchClaude(dir)
	if err != nil {
		return nil, err
	}
	all := each(append([]sandbox{bareBwrap()}, w.ours()...), func(s sandbox) ([]float64, error) {
		return milliseconds(w.inside(s, dir, "bash", "-c", script))
	})
	return append(all,
		contender{name: "deadbolt gate", sample: func() ([]float64, error) {
			return milliseconds(w.command(dir, "deadbolt", "gate", "-c", script))
		}},
		contender{name: "deadbolt claude: hooks and prefix", sample: func() ([]float64, error) {
			return milliseconds(calls(script)...)
		}},
		contender{name: "deadbolt claude: first hook alone", sample: func() ([]float64, error) {
			return milliseconds(calls(script)[0])
		}},
	), nil
}

// fakeClaude takes Claude Code's place: it prints what deadbolt has set up for it,
// and stays until its input ends.
const fakeClaude = `#!/bin/sh
[ "$1" != --version ] || { echo "2.1.358 (Claude Code)"; exit; }
env; echo; read -r _ || true
`

// launchClaude starts deadbolt claude, and returns a function that gives the
// processes which Claude Code starts for one Bash call.
func (w *world) launchClaude(dir string) (func(script string) []*exec.Cmd, error) {
	bin := filepath.Join(w.own, "fake")
	if err := errors.Join(writeFiles(bin, map[string]string{"claude": fakeClaude}), os.Chmod(bin+"/claude", 0o755)); err != nil {
		return nil, err
	}
	launcher := w.command(dir, "deadbolt", "claude")
	launcher.Env = append(launcher.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	_, out, stop, err := converse(launcher)
	if err != nil {
		return nil, err
	}
	w.cleanUp = append(w.cleanUp, func() { _ = stop() }) // the samples show whether it worked
	var env []string
	values := map[string]string{}
	for out.Scan() && out.Text() != "" {
		name, value, _ := strings.Cut(out.Text(), "=")
		env, values[name] = append(env, out.Text()), value
	}
	prefix := values["CLAUDE_CODE_SHELL_PREFIX"]
	if prefix == "" {
		return nil, fmt.Errorf("deadbolt claude set no shell prefix: %w", stop())
	}
	call := func(input string, args ...string) *exec.Cmd {
		cmd := w.command(dir, args...)
		cmd.Env, cmd.Stdin = env, strings.NewReader(input)
		return cmd
	}
	hooks, err := claudeHooks(filepath.Join(filepath.Dir(prefix), "settings.json"))
	if err != nil {
		return nil, err
	}
	return func(script string) []*exec.Cmd {
		return []*exec.Cmd{
			call(fmt.Sprintf(`{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_use_id":"1","tool_input":{"command":%q},"cwd":%q}`, script, dir), hooks["PreToolUse"]...),
			call("", prefix, fmt.Sprintf("true && eval '%s' < /dev/null && pwd -P >| %s/claude-0000-cwd", script, values["CLAUDE_CODE_TMPDIR"])),
			call(`{"hook_event_name":"PostToolBatch","tool_calls":[{"tool_use_id":"1","tool_response":"done"}]}`, hooks["PostToolBatch"]...),
		}
	}, nil
}

// claudeHooks returns the command line that the settings give for each event.
func claudeHooks(file string) (map[string][]string, error) {
	var settings struct {
		Hooks map[string][1]struct {
			Hooks [1]struct {
				Command string
				Args    []string
			}
		}
	}
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &settings)
	}
	hooks := map[string][]string{}
	for event, groups := range settings.Hooks {
		hook := groups[0].Hooks[0]
		hooks[event] = append([]string{hook.Command}, hook.Args...)
	}
	return hooks, err
}

// converse starts a command that ends with its input.
func converse(cmd *exec.Cmd) (in io.Writer, out *bufio.Scanner, stop func() error, err error) {
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, nil, nil, err
	}
	cmd.Stderr = os.Stderr
	return stdin, bufio.NewScanner(stdout), func() error { return errors.Join(stdin.Close(), cmd.Wait()) }, cmd.Start()
}

func memoryRow(w *world) ([]contender, error) {
	dir, err := w.project("memory")
	// codex does not let its memory be read.
	peers := slices.DeleteFunc(w.theirs(), func(s sandbox) bool { return s.name == "codex" })
	return each(slices.Concat(w.guardOnAndOff(), peers), func(s sandbox) (_ []float64, err error) {
		cmd := w.inside(s, dir, "cat")
		in, out, stop, err := converse(cmd)
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, stop()) }()
		if _, err := io.WriteString(in, "ready\n"); err != nil || !out.Scan() {
			return nil, errors.New("the command did not start")
		}
		time.Sleep(500 * time.Millisecond) // idle, as opposed to just started
		return memoryAround(cmd.Process.Pid, "cat")
	}), err
}

// memoryAround adds up the RSS and PSS of a family of processes but the command.
func memoryAround(pid int, command string) ([]float64, error) {
	family, err := testbed.Family(pid)
	if err != nil {
		return nil, err
	}
	var rss, pss float64
	for _, member := range family {
		f, err := testbed.FootprintOf(member)
		if err != nil {
			return nil, err
		}
		if f.Name != command {
			rss, pss = rss+float64(f.RSS)/(1<<20), pss+float64(f.PSS)/(1<<20)
		}
	}
	return []float64{rss, pss}, nil
}

func layersOff() sandbox {
	return sandbox{name: "deadbolt, layers off", prefix: []string{
		"deadbolt", "run", "--settings", `{"sandbox":{"filesystem":{"layers":false}}}`, "--",
	}}
}
