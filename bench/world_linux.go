package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

const againstName = "deadbolt-against"

// world is the home folder, projects and test host that all contenders share.
type world struct {
	options
	shared, own, home string
	env               []string // the whole environment of every command
	cleanUp           []func() // for the end of the row
}

func newWorld(o options, shared, own string) (*world, error) {
	w := &world{options: o, shared: shared, own: own, home: filepath.Join(own, "account")}
	if err := os.Setenv("PATH", shared+":"+os.Getenv("PATH")); err != nil {
		return nil, err
	}
	w.env = []string{
		"HOME=" + w.home, "PATH=" + os.Getenv("PATH"), "TMPDIR=" + filepath.Join(own, "tmp"),
		"SHELL=/bin/bash", "LANG=C.UTF-8", "GOTOOLCHAIN=local", "GIT_CONFIG_NOSYSTEM=1",
	}
	w.peers = slices.DeleteFunc(w.peers, func(name string) bool { return !installed(name) })
	return w, errors.Join(os.Mkdir(filepath.Join(own, "tmp"), 0o700), writeFiles(w.home, homeFiles()), serve(own))
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// homeFiles is a developer's home. What is in it decides how many mounts and
// rules a start needs. Every sandbox is told to allow the test host alone.
func homeFiles() map[string]string {
	files := map[string]string{
		".gitconfig": "[user]\nname = Bench\nemail = bench@example.test\n[gc]\nauto = 0\n",
		".npmrc":     "fund=false\naudit=false\nupdate-notifier=false\n//registry.example.test/:_authToken=dummy\n",

		".config/deadbolt/settings.json": `{"sandbox":{"network":{"allowedDomains":["` + hostName + `"]}}}`,
		".claude/settings.json":          `{"permissions":{"allow":["Bash(npm test:*)"],"deny":["Bash(sudo:*)"]}}`,
		".srt-settings.json": `{"network":{"allowedDomains":["` + hostName + `"],"deniedDomains":[]},
			"filesystem":{"allowWrite":["."],"denyWrite":[],"denyRead":["~/.ssh"]}}`,
		// Without allow_local_binding, codex refuses the test host's reserved address.
		".codex/config.toml": `default_permissions = "bench"
[features]
network_proxy = true
[permissions.bench]
extends = ":workspace"
[permissions.bench.network]
enabled = true
allow_local_binding = true
[permissions.bench.network.domains]
"` + hostName + `" = "allow"
`,
	}
	for name := range strings.FieldsSeq(`.bashrc .bash_logout .profile .zshrc .vimrc .tmux.conf .inputrc .lesshst .viminfo
		.bash_history .zsh_history .python_history .netrc .git-credentials
		.ssh/id_ed25519 .ssh/id_ed25519.pub .ssh/known_hosts .ssh/config .gnupg/pubring.kbx .gnupg/private-keys-v1.d/key
		.aws/credentials .aws/config .kube/config .docker/config.json .claude/.credentials.json .mozilla/firefox/profiles.ini
		.config/gh/hosts.yml .config/nvim/init.lua .config/htop/htoprc .config/fish/config.fish .config/Code/User/settings.json
		.config/google-chrome/Default/Cookies .local/share/keyrings/login.keyring .local/share/fonts/font .local/bin/tool
		.cache/fontconfig/cache .cargo/env Desktop/note Documents/note Downloads/file Pictures/picture`) {
		files[name] = "# dummy\n"
	}
	return files
}

func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// project makes a git repository with one commit, under the home folder.
func (w *world) project(name string) (string, error) {
	dir := filepath.Join(w.home, "src", name)
	if err := writeFiles(dir, map[string]string{"README.md": name, ".vscode/settings.json": "{}"}); err != nil {
		return "", err
	}
	return dir, w.shell(dir, "git init -q -b main && git add . && git commit -q --allow-empty -m first")
}

func (w *world) command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, append(slices.Clip(w.env), "PWD="+dir)
	return cmd
}

// shell runs a script outside any sandbox.
func (w *world) shell(dir, script string) error {
	_, _, err := timed(w.command(dir, "sh", "-ec", script))
	return err
}

// timed runs cmd until it has exited and its output is closed, which is how
// long an agent waits.
func timed(cmd *exec.Cmd) (time.Duration, string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	err := cmd.Run()
	took := time.Since(start)
	if err != nil {
		err = fmt.Errorf("%q: %w: %.500s", cmd.Args, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return took, stdout.String(), err
}

// describe prints what a reader needs to repeat the run.
func (w *world) describe() {
	first := func(args ...string) string {
		_, out, err := timed(w.command(w.own, args...))
		if err != nil {
			return "unknown"
		}
		line, _, _ := strings.Cut(out, "\n")
		return strings.TrimSpace(line)
	}
	fmt.Printf("%s, %d cores of %s, %s, uid %d, load %s\n", first("uname", "-sr"), runtime.NumCPU(),
		first("sed", "-n", "s/^model name.*: //p", "/proc/cpuinfo"), first("stat", "-fc", "%T", "."), os.Getuid(),
		first("cut", "-d ", "-f1", "/proc/loadavg"))
	for _, name := range append([]string{"deadbolt", "bwrap"}, w.peers...) {
		fmt.Printf("%s: %s\n", name, first(name, "--version"))
	}
	if w.fraction > 1 {
		fmt.Printf("Workloads are 1/%d of their stated size.\n", w.fraction)
	}
}
