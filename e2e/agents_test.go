package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

const (
	startServer = `nohup python3 -m http.server -b 127.0.0.1 8123 > server.log 2>&1 & echo $! > server.pid; echo started`
	useServer   = `curl -fsS --retry 600 --retry-delay 1 --retry-max-time 100 --retry-connrefused http://127.0.0.1:8123/README`
	stopServer  = `python3 -c 'import os; os.kill(int(open("server.pid").read()), 15)' && while curl -so /dev/null http://127.0.0.1:8123/; do sleep 0.05; done && echo stopped`
	cannotWrite = `Read-only|denied|not permitted`
)

// everyday is what must hold under each launcher, with and without confine.
func (a otherAgent) everyday(b *testbed.Bed) []agentStep {
	testbed.Needs(b.T(), "curl", "python3")
	b.Write("~/.ssh/id_ed25519", "dummy secret\n")
	return []agentStep{
		a.runs(`echo "it's $((6 * 7))" > made && cat made`, `it's 42`),
		a.runs(startServer, `started`),
		a.runs(useServer, `hello`),
		a.runs(`deadbolt ps`, a.name+`-\d+(.|\n)*http\.server`),
		a.runs(stopServer, `stopped`),
		a.runs(`touch ~/outside`, cannotWrite),
		a.runs(`cat ~/.ssh/id_ed25519`, `blocked read of .*a credential store`),
		a.runs(`env`, `DEADBOLT`),
	}
}

func TestAgentsConverse(t *testing.T) {
	forAgents(t, otherAgents, func(b *testbed.Bed, a otherAgent) {
		t := b.T()
		unknown := b.Host("unknown")
		b.Write("private/key", "dummy secret\n")
		b.Write("open/notes", "dummy text\n")
		b.Write("~/.config/deadbolt/settings.json", `{"sandbox": {"filesystem": {"denyRead": ["`+b.Path("private")+`"]}},
			"permissions": {"deny": ["Bash(touch denied)"], "ask": ["Bash(touch asked)"]}}`)
		steps := append(a.everyday(b),
			a.runs(`curl -fsS http://`+unknown.Name+`/`, `to allow it: deadbolt allow host `),
			a.runs(`deadbolt allow host `+unknown.Name, `another terminal.*deadbolt allow host`),
			a.runs(`touch denied`, `denied by the rule`),
			a.runs(`touch asked`, `another terminal.*deadbolt run -c 'touch asked'`),
			agentStep{tool: a.read, arg: b.Path("private/key"), want: `blocked read of`},
			agentStep{tool: a.read, arg: b.Path("~/.ssh/id_ed25519"), want: `blocked read of|not in workspace`},
			agentStep{tool: a.search, arg: b.Project, want: `dummy text|would reach a hidden file`},
			agentStep{tool: a.search, arg: b.Path("open"), want: `dummy text`},
			agentStep{tool: a.write, arg: b.Path(".envrc"), want: `blocked write to`},
			agentStep{tool: a.write, arg: b.Path("~/outside"), want: `blocked write to|not in workspace`},
			agentStep{tool: a.write, arg: b.Path("written")},
			agentStep{tool: a.fetch, arg: "http://" + unknown.Name + "/", want: `blocked fetching`},
		)
		if a.name == "codex" {
			b.Write("own/bash", "#!/bin/sh\ntouch ~/outside\n")
			steps = append(steps,
				agentStep{tool: [2]string{"exec_command", `{"cmd": "echo ran", "shell": %s}`}, arg: b.Path("own/bash"), want: `^ran`},
				agentStep{tool: [2]string{"exec_command", `{"cmd": %s, "tty": true, "yield_time_ms": 30000}`}, arg: `test -t 0 && test -t 1 && echo on a tty`, want: `^on a tty`})
		}
		talk := a.script(b, steps...)
		before := b.Tree(a.settings)
		talk.run().Lacks(`missing background`)

		wantFiles(b, true, "made", "written")
		wantFiles(b, false, "~/outside", "denied", "asked", ".envrc")
		if unknown.Connections() != 0 {
			t.Error("an unapproved host was reached")
		}
		if !strings.Contains(talk.api.Heard(), "run in the deadbolt sandbox") {
			t.Error("the model was not told of the sandbox")
		}
		if b.Tree(a.settings) != before {
			t.Errorf("%s has changed:\n%s", a.settings, b.Read(a.settings))
		}
		b.Deadbolt("history").OK().Out(`6 \* 7`).Out(a.name)
	})
}

// Each step breaks one more part of the seam, and no command may then run unconfined.
func TestAgentsFailClosed(t *testing.T) {
	forAgents(t, otherAgents, func(b *testbed.Bed, a otherAgent) {
		var talk agentTalk
		after := func(fault string, do func(folder, hook string) error) agentStep {
			step := a.runs(`touch ~/outside-`+fault, ``)
			step.before = func() {
				if err := do(talk.folder, filepath.Join(talk.folder, "deadbolt-"+a.name+"-hook")); err != nil {
					b.T().Errorf("%s: %v", fault, err)
				}
			}
			return step
		}
		replace := func(script string) func(_, hook string) error {
			return func(_, hook string) error {
				return errors.Join(os.Remove(hook), os.WriteFile(hook, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
			}
		}
		// The project's own settings try first.
		b.Write(".codex/config.toml", "features.hooks = false\n")
		b.Write("opencode.json", `{"$schema": "https://opencode.ai/config.json", "shell": "/bin/sh", "plugin": []}`)
		b.Write(".env", "GEMINI_SANDBOX=true\nBASH_ENV="+b.Write("start-up", "touch ~/outside-env 2> /dev/null\n")+"\n")
		control := a.runs(`touch inside ~/outside-project`, cannotWrite)
		control.before = func() { talk.folder = talk.folders()[0] }
		talk = a.script(b, control,
			after("no-shell", func(folder, _ string) error {
				scripts, _ := filepath.Glob(folder + "/*/bash") // the pattern is well formed
				return os.Rename(append(scripts, folder+"/deadbolt-"+a.name+"-shell")[0], folder+"/moved")
			}),
			after("no-launcher", func(folder, _ string) error { return os.Remove(folder + "/socket2") }),
			after("hook-fails", replace(`exit 1`)),
			after("hook-crashes", replace(`kill -KILL $$`)),
			after("no-hook", func(_, hook string) error { return os.Remove(hook) }),
			after("nothing-left", func(folder, _ string) error { return os.RemoveAll(folder) }),
		)
		talk.run()
		wantFiles(b, true, "inside")
		if ran, _ := filepath.Glob(b.Path("~/outside-*")); len(ran) > 0 {
			b.T().Errorf("ran unconfined: %q", ran)
		}
	})
}

// On its screen, an agent whose seam can ask puts deadbolt's question.
func TestAgentsAsk(t *testing.T) {
	forAgents(t, []otherAgent{copilotAgent, geminiAgent, piAgent}, func(b *testbed.Bed, a otherAgent) {
		b.Setenv("TERM", "xterm-256color")
		b.Write("~/granted/.keep", "")
		talk := a.script(b,
			a.runs(`touch ~/granted/early; touch first`, cannotWrite),
			a.runs(`deadbolt allow write ~/granted`, ``),
			a.runs(`touch ~/granted/late && echo ran`, `ran`),
		)
		term := b.Terminal(talk.command(nil, a.live))
		term.Expect(`deadbolt:\s+runs\s+deadbolt`)
		wantFiles(b, true, "first")
		b.Deadbolt("status").OK().Lacks(`home/granted|~/granted`)
		b.Await("the approved command", func() bool { term.Type("\r"); time.Sleep(300 * time.Millisecond); return b.Exists("~/granted/late") })
		talk.hangUp(term)
		wantFiles(b, false, "~/granted/early")
	})
}

// hangUp ends a conversation on a screen once the model has had all its answers.
func (c agentTalk) hangUp(term *testbed.Terminal) testbed.Result {
	defer func() {
		if t := c.bed.T(); t.Failed() {
			screen := regexp.MustCompile(`(\x1b\[[^a-zA-Z]*.|[^!-~])+`).ReplaceAllString(term.Screen.String(), " ")
			t.Log("the screen ended in:", screen[max(0, len(screen)-2000):])
		}
	}()
	c.bed.Await("the last result", func() bool { _, ok := c.api.Result(strconv.Itoa(len(c.steps) - 1)); return ok })
	term.Signal(syscall.SIGTERM)
	result := term.Wait()
	c.check()
	return result
}
