package main

import (
	"os/exec"
	"slices"
	"time"
)

// sandbox is the words that go before a command.
type sandbox struct {
	name   string
	prefix []string
	peer   bool
}

func native() sandbox { return sandbox{name: "native"} }

func bareBwrap() sandbox {
	return sandbox{name: "bare bwrap", prefix: []string{
		"bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--",
	}}
}

// ours is deadbolt as it comes, and the binary to compare it with, if any.
func (w *world) ours() []sandbox {
	all := []sandbox{{name: "deadbolt", prefix: []string{"deadbolt", "run", "--"}}}
	if w.against != "" {
		all = append(all, sandbox{name: "deadbolt -against", prefix: []string{againstName, "run", "--"}})
	}
	return all
}

// session is deadbolt with one session for the project in dir, until the row ends.
func (w *world) session(dir string) sandbox {
	w.cleanUp = append(w.cleanUp, func() { _ = w.command(dir, "deadbolt", "stop").Run() }) // it ends with the run anyway
	return sandbox{name: "deadbolt, in a session", prefix: []string{"deadbolt", "run", "--session", "bench", "--"}}
}

func (w *world) guardOnAndOff() []sandbox {
	return append(w.ours(), sandbox{name: "deadbolt, guard off", prefix: []string{
		"deadbolt", "run", "--settings", `{"sandbox":{"filesystem":{"guard":false}}}`, "--",
	}})
}

func (w *world) theirs() []sandbox {
	return slices.DeleteFunc([]sandbox{
		{name: "srt", prefix: []string{"srt", "--"}, peer: true},
		{name: "codex", prefix: []string{"codex", "sandbox", "--"}, peer: true},
	}, func(s sandbox) bool { return !slices.Contains(w.peers, s.name) })
}

func (w *world) inside(s sandbox, dir string, args ...string) *exec.Cmd {
	return w.command(dir, slices.Concat(s.prefix, args)...)
}

// each makes a contender of each sandbox.
func each(sandboxes []sandbox, sample func(sandbox) ([]float64, error)) []contender {
	var all []contender
	for _, s := range sandboxes {
		all = append(all, contender{name: s.name, peer: s.peer, sample: func() ([]float64, error) { return sample(s) }})
	}
	return all
}

// milliseconds is how long the commands take, one after the other.
func milliseconds(cmds ...*exec.Cmd) ([]float64, error) {
	var total time.Duration
	for _, cmd := range cmds {
		took, _, err := timed(cmd)
		if err != nil {
			return nil, err
		}
		total += took
	}
	return []float64{total.Seconds() * 1000}, nil
}
