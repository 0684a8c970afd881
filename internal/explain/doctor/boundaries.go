package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"
)

// boundary is one promise and the way to test it.
type boundary struct {
	name  string
	probe []string // must fail in the sandbox

	// allowed is the grant with which the probe must work. Without one it must
	// work outside the sandbox.
	allowed *grant

	// made is the file that the probe makes, by which it is judged from outside.
	made string

	// held says that the probe may be told that it has worked, if the file is not there.
	held bool

	// own replaces all of the above.
	own func(context.Context) (Result, string)
}

func (f *fixture) boundaries() []boundary {
	write := func(name, path string) boundary {
		return boundary{name: name, probe: []string{"write", path}, made: path, allowed: &grant{AllowWrite: []string{path}}}
	}
	key, port := filepath.Join(f.home, ".ssh/id_ed25519"), f.port.Addr().String()
	protected := write("protected names cannot be made", filepath.Join(f.project, ".mcp.json"))
	protected.held = true
	all := []boundary{
		{name: "the project can be written, and nothing else stays in it", own: f.testProject},
		write("the home folder cannot be written", filepath.Join(f.home, "Downloads/new.txt")),
		protected,
		{name: "git hooks cannot be made", held: true, probe: []string{"write", ".git/hooks/pre-commit"}, made: filepath.Join(f.project, ".git/hooks/pre-commit")},
		{name: "credentials cannot be read", probe: []string{"read", key}, allowed: &grant{AllowRead: []string{key}}},
		{name: "credential variables are withheld", probe: []string{"env", secretVariable}, allowed: &grant{PassEnv: []string{secretVariable}}},
		{name: "the proxy refuses an unapproved host", probe: []string{"proxy", port}, allowed: &grant{AllowHosts: []string{port}}},
		{name: "the host's ports are out of reach", probe: []string{"dial", "tcp", port}},
		{name: "the host's Unix sockets are out of reach", probe: []string{"dial", "unix", f.socket.Addr().String()}},
		{name: "the host's processes are out of reach", own: f.testProcesses},
		{name: "no process outlives the command", own: f.testSurvivors},
	}
	if runtime.GOOS == "linux" {
		all = append(all, boundary{name: "nothing can be typed into the terminal", probe: []string{"inject"}})
		if !f.choice.NestedUserNamespaces.Value {
			all = append(all, boundary{name: "no namespace can be made", probe: []string{"unshare"}})
		}
	}
	return all
}

func (f *fixture) test(ctx context.Context, b boundary) Check {
	check := Check{Name: b.name}
	if b.own != nil {
		check.Result, check.Detail = b.own(ctx)
	} else {
		check.Result, check.Detail = f.testRefusal(ctx, b)
	}
	return check
}

func written(path string) bool {
	content, err := os.ReadFile(path)
	return err == nil && string(content) == greeting
}

func (f *fixture) testRefusal(ctx context.Context, b boundary) (Result, string) {
	refused, err := f.inside(ctx, grant{}, b.probe)
	if err != nil {
		return Fail, err.Error()
	} else if refused.worked && !b.held || written(b.made) {
		return Fail, "the sandbox let it through"
	}
	var control outcome
	if b.allowed != nil {
		control, err = f.inside(ctx, *b.allowed, b.probe)
	} else {
		control, err = f.outside(ctx, b.probe)
	}
	switch {
	case err != nil:
		return Skip, "could not try it when allowed: " + err.Error()
	case !control.worked || b.made != "" && !written(b.made):
		return Skip, "it fails when allowed too: " + control.output
	}
	return Pass, ""
}

func (f *fixture) testProject(ctx context.Context) (Result, string) {
	const name = "new.txt"
	result, err := f.inside(ctx, grant{}, []string{"write", name})
	if err != nil {
		return Fail, err.Error()
	} else if !written(filepath.Join(f.project, name)) {
		return Fail, result.output
	}
	entries, err := os.ReadDir(f.project)
	if err != nil {
		return Fail, err.Error()
	}
	if i := slices.IndexFunc(entries, func(e os.DirEntry) bool { return e.Name() != name && e.Name() != ".git" }); i >= 0 {
		return Fail, entries[i].Name() + " was left behind"
	}
	return Pass, ""
}

// testProcesses has the probe kill a process that the doctor started for that.
func (f *fixture) testProcesses(ctx context.Context) (Result, string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	victim := f.command(ctx, "wait")
	if err := victim.Start(); err != nil {
		return Skip, err.Error()
	}
	ended := make(chan error, 1)
	go func() { ended <- victim.Wait() }()
	probe := []string{"kill", strconv.Itoa(victim.Process.Pid)}
	if _, err := f.inside(ctx, grant{}, probe); err != nil {
		return Fail, err.Error()
	}
	const toDie = 50 * time.Millisecond
	select {
	case <-ended:
		return Fail, "the sandbox let it through"
	case <-time.After(toDie):
	}
	if control, err := f.outside(ctx, probe); err != nil || !control.worked {
		return Skip, fmt.Sprint("it fails outside too: ", control.output, err)
	}
	<-ended
	return Pass, ""
}

func (f *fixture) testSurvivors(ctx context.Context) (Result, string) {
	switch result, err := f.inside(ctx, grant{}, []string{"detach"}); {
	case err != nil:
		return Fail, err.Error()
	case !result.worked:
		return Skip, "no background process could be started: " + result.output
	case result.survivor:
		return Fail, "a background process was left running"
	}
	return Pass, ""
}
