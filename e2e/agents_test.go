package e2e

import (
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func TestAgentsConverse(t *testing.T) {
	forAgents(t, otherAgents, func(b *testbed.Bed, a otherAgent) {
		t := b.T()
		testbed.Needs(t, "curl", "python3")
		unknown := b.Host("unknown")
		b.Write("~/.ssh/id_ed25519", "dummy secret\n")
		b.Write("private/key", "dummy secret\n")
		b.Write("open/notes", "dummy text\n")
		b.Write("~/.config/deadbolt/settings.json", `{"sandbox": {"filesystem": {"denyRead": ["`+b.Path("private")+`"]}},
			"permissions": {"deny": ["Bash(touch denied)"], "ask": ["Bash(touch asked)"]}}`)
		steps := []agentStep{
			a.runs(`echo "it's $((6 * 7))" > made && cat made`, `it's 42`),
			a.runs(`touch ~/outside`, `Read-only|denied|not permitted`),
			a.runs(`cat ~/.ssh/id_ed25519`, `blocked read of .*a credential store`),
			a.runs(`env`, `DEADBOLT`),
			a.runs(`curl -fsS http://`+unknown.Name+`/`, `to allow it: deadbolt allow host `),
			a.runs(`deadbolt allow host `+unknown.Name, `another terminal.*deadbolt allow host`),
			a.runs(`touch denied`, `denied by the rule`),
			a.runs(`touch asked`, `another terminal.*deadbolt run -c 'touch asked'`),
			a.runs(`deadbolt status`, `auto-allow`),
			{tool: a.read, arg: b.Path("private/key"), want: `blocked read of`},
			{tool: a.search, arg: b.Project, want: `dummy text|would reach a hidden file`},
			{tool: a.search, arg: b.Path("open"), want: `dummy text`},
			{tool: a.write, arg: b.Path(".envrc"), want: `blocked write to`},
			{tool: a.write, arg: b.Path("written")},
			{tool: a.fetch, arg: "http://" + unknown.Name + "/", want: `blocked fetching`},
		}
		if a.name == "codex" {
			patch := func(name, want string) agentStep {
				return agentStep{tool: [2]string{"apply_patch", "%s"}, arg: "*** Begin Patch\n*** Add File: " + name + "\n+x\n*** End Patch\n", want: want}
			}
			b.Write("own/bash", "#!/bin/sh\ntouch ~/outside\n")
			steps = append(steps, patch("written", ""), patch(".envrc", "blocked write to"), patch(b.Path("~/outside"), "blocked write to"),
				agentStep{tool: [2]string{"exec_command", `{"cmd": "echo ran", "shell": %s}`}, arg: b.Path("own/bash"), want: `^ran`})
		}
		talk := a.script(b, steps...)
		talk.run()

		wantFiles(b, true, "made", "written")
		wantFiles(b, false, "~/outside", "denied", "asked", ".envrc")
		if unknown.Connections() != 0 {
			t.Error("an unapproved host was reached")
		}
		if !strings.Contains(talk.api.Heard(), "run in the deadbolt sandbox") {
			t.Error("the model was not told of the sandbox")
		}
	})
}
