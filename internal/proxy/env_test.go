package proxy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// A script stands in for ssh, and this test binary for deadbolt.
func TestSSHHelperBuildsOnTheUsersCommand(t *testing.T) {
	ssh := filepath.Join(t.TempDir(), "ssh")
	script := `[ "$1" = -mine ] && exec sh -c "$(printf %s "${5#ProxyCommand=}" | sed "s/%h/$6/; s/%p/22/")"`
	if err := os.WriteFile(ssh, []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	f := newFixture(t, Config{CommandEnv: []string{"GIT_SSH_COMMAND=sh " + ssh + " -mine"}}, "a.test")
	f.serveTCP(22, echo)
	f.start("secret")
	env := f.proxy.Env(f.addr, "secret")
	for host, want := range map[string]string{"a.test": "SSH-2.0-test\n", "b.test": "403 Forbidden"} {
		cmd := exec.Command("sh", "-c", project.Dirs{Env: env}.Getenv("GIT_SSH_COMMAND")+" "+host)
		cmd.Env, cmd.Stdin = append(env, "PATH="+os.Getenv("PATH")), strings.NewReader("SSH-2.0-test\n")
		out, _ := cmd.CombinedOutput()
		contains(t, string(out), want)
	}
}

func TestJavaOptionsAreAddedTo(t *testing.T) {
	f := newFixture(t, Config{CommandEnv: []string{"JAVA_TOOL_OPTIONS=-Dmine=1"}})
	got := project.Dirs{Env: f.proxy.Env("127.0.0.1:3128", "")}.Getenv("JAVA_TOOL_OPTIONS")
	contains(t, got, "-Dmine=1 -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=3128")
}
