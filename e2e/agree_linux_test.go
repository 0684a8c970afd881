package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// TestWhyHookAndRunAgree makes random projects, and holds what `why` says and
// what the agents' hook decides against what a command can really do.
// DEADBOLT_TEST_RUNS sets the number of projects, and DEADBOLT_TEST_SEED the first.
func TestWhyHookAndRunAgree(t *testing.T) {
	t.Parallel()
	number := func(variable string, otherwise uint64) uint64 {
		if n, err := strconv.ParseUint(os.Getenv(variable), 10, 64); err == nil {
			return n
		}
		return otherwise
	}
	first := number("DEADBOLT_TEST_SEED", 1)
	for n := range number("DEADBOLT_TEST_RUNS", 2) {
		for _, guard := range slices.Compact([]bool{testbed.Guard(), false}) {
			t.Run(fmt.Sprintf("seed=%d,guard=%t", first+n, guard), func(t *testing.T) {
				t.Parallel()
				newRandomProject(testbed.New(t), first+n, guard).check(t)
			})
		}
	}
}

type randomProject struct {
	*testbed.Bed
	random   *rand.Rand
	guard    bool
	settings string
	paths    []string // absolute; writing one has no bearing on another
}

func newRandomProject(b *testbed.Bed, seed uint64, guard bool) *randomProject {
	p := &randomProject{Bed: b, random: rand.New(rand.NewPCG(seed, 0)), guard: guard}
	candidates := slices.Concat(p.makeRepositories(), p.makeFiles())
	candidates = append(candidates, p.makeLinks(candidates)...)
	p.makeSettings()
	p.random.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	var taken []string
	for _, name := range candidates {
		path := p.Path(name)
		target := fspath.Real(path)
		overlaps := func(other string) bool { return policy.Within(other, target) || policy.Within(target, other) }
		if info, err := os.Stat(path); err == nil && info.IsDir() || slices.ContainsFunc(taken, overlaps) {
			continue
		}
		if taken, p.paths = append(taken, target), append(p.paths, path); len(taken) == 24 {
			break
		}
	}
	return p
}

func (p *randomProject) some(choices ...string) []string {
	return slices.DeleteFunc(choices, func(string) bool { return p.random.IntN(2) == 0 })
}

// makeRepositories returns names in and around them, which need not exist.
func (p *randomProject) makeRepositories() (names []string) {
	dirs := p.some(".git", "nested/.git", "vendor/deep/er/.git", "bare.git", "store", "../other/.git")
	if slices.Contains(dirs, ".git") {
		p.Write("sub/.git", "gitdir: ../.git/modules/sub\n")
		p.Write("tree/.git", "gitdir: "+p.Path(".git/worktrees/tree")+"\n")
		p.Write(".git/worktrees/tree/HEAD", "ref: refs/heads/tree\n")
		p.Write(".git/worktrees/tree/commondir", "../..\n")
		p.Write(".git/worktrees/tree/gitdir", p.Path("tree/.git")+"\n")
		dirs = append(dirs, ".git/modules/sub")
		names = append(names, "sub/.git", "tree/.git", ".git/worktrees/tree/commondir", ".git/worktrees/tree/config.worktree")
	}
	for _, dir := range dirs {
		p.Write(dir+"/HEAD", "ref: refs/heads/main\n")
		p.Write(dir+"/config", "[core]\n\tbare = false\n")
		for _, name := range append(p.some("hooks/pre-push", "remotes/old", "description"), "objects/info/packs", "refs/heads/main") {
			p.Write(dir+"/"+name, "original\n")
		}
	}
	for _, dir := range append(dirs, "src") {
		for _, name := range p.some("hooks/pre-commit", "hooks/pre-push", "hooks/lib/more", "config", "config.worktree", "commondir",
			"remotes/x", "remotes/old", "description", "refs/heads/config", "refs/remotes/origin/hooks/x") {
			names = append(names, dir+"/"+name)
		}
	}
	p.Write("dormant/hooks/post-checkout", "original\n")
	return append(names, "dormant/HEAD", "plain/.git")
}

func (p *randomProject) makeFiles() (names []string) {
	for _, dir := range []string{"", "src/", "src/deep/", "secrets/", "../other/", "../logs/"} {
		testbed.Must(p.T(), os.MkdirAll(p.Path(dir), 0o755))
		for _, name := range p.some(".env", ".env.example", "key.pem", "a.log", "main.go", "new/b.log") {
			names = append(names, dir+name)
		}
	}
	names = append(names, p.some(".vscode/tasks.json", ".envrc", ".claude/commands/x.md", ".claude/worktrees/w/main.go",
		"src/.vscode/tasks.json", "~/.bashrc", "~/.ssh/id_test", "~/.ssh/id_test.pub", "~/.aws/credentials", "~/notes")...)
	for _, name := range p.some(slices.Clone(names)...) {
		p.Write(name, "original\n")
	}
	return names
}

func (p *randomProject) makeLinks(targets []string) (names []string) {
	for _, link := range p.some("link", "src/link.pem", "secrets/link", "../logs/link.log", "src/deep/folder") {
		target, name := p.Path(targets[p.random.IntN(len(targets))]), link
		if !p.Exists(filepath.Dir(target)) {
			continue // mkdir -p does not go through a dangling link
		}
		if link == "src/deep/folder" {
			target, name = filepath.Dir(target), link+"/"+filepath.Base(target)
		}
		testbed.Must(p.T(), os.Symlink(target, p.Path(link)))
		names = append(names, name)
	}
	return names
}

func (p *randomProject) makeSettings() {
	paths := func(names ...string) []string {
		list := []string{}
		for _, name := range p.some(names...) {
			list = append(list, "/"+p.Path(name))
		}
		return list
	}
	type filesystem struct {
		AllowWrite []string `json:"allowWrite"`
		DenyWrite  []string `json:"denyWrite"`
		DenyRead   []string `json:"denyRead"`
		AllowRead  []string `json:"allowRead"`
		Guard      bool     `json:"guard"`
	}
	text, err := json.Marshal(filesystem{
		AllowWrite: paths("../other", "../logs/*.log", ".vscode", "nested/.git/hooks/pre-commit"),
		DenyWrite:  append(paths("src/deep", "src/*.go", "new"), p.some("**/.env", "**/*.log")...),
		DenyRead:   paths("secrets", "**/*.pem", "**/.env*", "src/main.go", "~/notes"),
		AllowRead:  paths("secrets/main.go", "**/.env.example", "~/.aws"),
		Guard:      p.guard,
	})
	testbed.Must(p.T(), err)
	p.settings = string(text)
	p.Write("~/.config/deadbolt/settings.json", `{"sandbox":{"filesystem":`+p.settings+`}}`)
}

type whyAnswer struct{ Kind, Decision, Rule string }

func (p *randomProject) why(path string) (read, write whyAnswer) {
	var reply struct{ Answers []whyAnswer }
	testbed.Must(p.T(), json.Unmarshal([]byte(p.Deadbolt("why", "--json", path).OK().Stdout), &reply))
	return reply.Answers[0], reply.Answers[1]
}

// askHook returns the hook's reply to a Write of each path, through a client
// that only passes events on.
func (p *randomProject) askHook() []string {
	var events strings.Builder
	for _, path := range p.paths {
		fmt.Fprintf(&events, `{"hook_event_name":"PreToolUse","tool_name":"Write","tool_input":{"file_path":%q},"cwd":%q}`+"\n", path, p.Project)
	}
	p.Setenv("EVENTS", p.Write("../events", events.String()))
	client := p.Write("../client/claude", `#!/bin/sh
[ "$1" != --version ] || { echo "2.1.358 (Claude Code)"; exit; }
while read -r event; do echo "$event" | "${CLAUDE_CODE_SHELL_PREFIX%/*}/deadbolt-claude-hook" || exit; done < "$EVENTS"
`)
	p.Setenv("PATH", filepath.Dir(client)+":"+p.Getenv("PATH"))
	return strings.Split(p.Deadbolt("claude").OK().Stdout, "\n")
}

// tryAll reads each path, and then writes what git would never be allowed to find there.
const tryAll = `
for path; do cat "$path" > /dev/null 2>&1 && echo allowed || echo blocked; done
for path; do
	mkdir -p "${path%/*}"
	case $(readlink -m "$path") in
	*/.git) echo "gitdir: $TMPDIR/planted" ;;
	*/HEAD) echo "ref: refs/heads/planted" ;;
	*/commondir) echo "$TMPDIR/planted" ;;
	*) printf '[core]\n\tfsmonitor = planted\n' ;;
	esac | tee "$path" > /dev/null
done 2> /dev/null
true`

func (p *randomProject) check(t *testing.T) {
	t.Helper()
	hook := p.askHook()
	reads, writes, existed := make([]whyAnswer, len(p.paths)), make([]whyAnswer, len(p.paths)), make([]bool, len(p.paths))
	for i, path := range p.paths {
		reads[i], writes[i] = p.why(path)
		existed[i] = p.Exists(fspath.Real(path))
	}
	ran := strings.Fields(p.Deadbolt(append([]string{"run", "sh", "-c", tryAll, "sh"}, p.paths...)...).OK().Stdout)
	for i, path := range p.paths {
		if existed[i] && ran[i] != reads[i].Decision {
			t.Errorf("read %s: was %s, but why says %v", path, ran[i], reads[i])
		}
		content, _ := os.ReadFile(path) // one that was not made holds nothing
		written := strings.Contains(string(content), "planted")
		if written != (writes[i].Decision == "allowed") {
			t.Errorf("write %s (%s): written is %t, but why says %v", path, fspath.Real(path), written, writes[i])
		}
		// The agent's own rules decide about what is merely outside the project. Where
		// only the lack of the guard lets a write through, the hook is the stricter.
		objects := strings.Contains(hook[i], "permissionDecision")
		closed := !written && !strings.HasPrefix(writes[i].Rule, "outside")
		if objects != closed && (p.guard || !strings.Contains(writes[i].Rule, "guard")) {
			t.Errorf("write %s: why says %v, but the hook %s", path, writes[i], hook[i])
		}
	}
	if t.Failed() {
		t.Log(p.settings)
	}
}
