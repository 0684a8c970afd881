package e2e

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func TestSettingsAsWindowsSavesThem(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "curl")
	b := testbed.New(t)
	api := b.Host("api")
	b.Write("~/clés/key", "dummy")
	text := fmt.Sprintf("\ufeff{ // mine\r\n\"sandbox\": {\r\n\"filesystem\": {\"denyRead\": [\"$HOME/clés/\",],},\r\n"+
		"\"network\": {\"allowedDomains\": [\" HTTP://%s/ \"]},},}\r\n", strings.ToUpper(api.Name))
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	script := "cat ~/clés/key; curl -fsS http://" + api.Name
	b.Deadbolt("run", "-c", script).Fails().Out("dummy")
	b.Write("~/.claude/settings.json", string(data))
	b.Deadbolt("run", "-c", script).OK().Out("hello from api").Lacks("dummy")
}

func TestSettingsLimits(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Deadbolt("run", "--settings", "/dev/zero", "true").Exits(125).Err("larger than 4 MiB")
	deep := b.Write("deep.json", `{"a":`+strings.Repeat("[", 100_000))
	b.Deadbolt("run", "--settings", deep, "true").Exits(125).Err("more than 64 levels")

	var paths, hosts strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&paths, "\"~/data/%d\",\n", i)
		fmt.Fprintf(&hosts, "\"h%d.test\",\n", i)
	}
	many := b.Write("many.json", `{"sandbox":{"filesystem":{"denyRead":[`+paths.String()+`]},"network":{"deniedDomains":[`+hosts.String()+`]}}}`)
	b.Write("~/data/4999", "dummy")
	b.Write("~/data/5000", "public")
	b.Deadbolt("run", "--settings", many, "-c", "cat ~/data/4999 ~/data/5000").Fails().Out("public").Lacks("dummy")
	b.Deadbolt("why", "--settings", many, "h4999.test:443").OK().Out(`blocked.*many.json:10000`)
}

func TestSettingsFromAPipe(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "bash")
	b := testbed.New(t)
	b.Write("secret", "dummy")
	b.Run("bash", "-c", `deadbolt run --settings <(echo '{"sandbox":{"filesystem":{"denyRead":["secret"]}}}') -c 'echo ran; cat secret'`).
		Fails().Out("ran").Lacks("dummy")
}

func TestGrantsFromManyProcessesAtOnce(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	var writers []*testbed.Process
	for i := range 12 {
		writers = append(writers, b.Start(b.Command("deadbolt", "allow", "host", fmt.Sprintf("h%d.test", i))))
	}
	for _, p := range writers {
		p.Wait().OK()
	}
	b.Deadbolt("status").OK().Out(`(allow host +h\d+\.test\n.*){12}`)
	b.Deadbolt("log").OK().Out(`(granted +connect h\d+\.test\n.*){12}`)
}

// The managed folder cannot be moved, so deadbolt runs in a mount namespace
// whose /etc has one.
func TestManagedSettings(t *testing.T) {
	t.Parallel()
	testbed.LinuxOnly(t)
	testbed.Needs(t, "bwrap", "curl", "testnet")
	b := testbed.New(t)
	approved, mine := b.Host("approved"), b.Host("mine")
	b.Write("~/vault/inner/key", "dummy")
	b.Write("~/.claude/settings.json", `{"sandbox":{"enabled":false,"excludedCommands":["sh"],
		"network":{"allowedDomains":["`+mine.Name+`"]},"filesystem":{"allowRead":["~/vault/inner"]}}}`)
	b.Write("../managed/managed-settings.json", `{"sandbox":{"enabled":true,
		"network":{"allowedDomains":["`+approved.Name+`"]},"filesystem":{"denyRead":["~/vault"]}}}`)

	mounts := []string{"--dev-bind", "/", "/", "--tmpfs", "/etc", "--ro-bind", b.Work + "/managed", "/etc/claude-code"}
	entries, err := os.ReadDir("/etc")
	testbed.Must(t, err)
	for _, e := range entries {
		path := "/etc/" + e.Name()
		if target, err := os.Readlink(path); err == nil {
			mounts = append(mounts, "--symlink", target, path)
		} else if e.Name() != "claude-code" {
			mounts = append(mounts, "--ro-bind", path, path)
		}
	}
	deadbolt := func(args ...string) testbed.Result {
		return b.Run("bwrap", append(append(mounts, "deadbolt"), args...)...)
	}
	script := "curl -fsS http://" + approved.Name + "; curl -fsS http://" + mine.Name + "; cat ~/vault/inner/key"
	deadbolt("run", "-c", script).OK().Out("hello from approved").Out("hello from mine").Out("dummy")

	b.Write("../managed/managed-settings.d/10-locks.json", `{"sandbox":{"allowManagedExcludedCommandsOnly":true,
		"network":{"allowManagedDomainsOnly":true},"filesystem":{"allowManagedReadPathsOnly":true}}}`)
	before := mine.Connections()
	deadbolt("run", "--allow-host", mine.Name, "--allow-write", b.Path("~/vault/inner"), "-c", script).
		Fails().Out("hello from approved").Lacks("dummy").Err("locked by network.allowManagedDomainsOnly in /etc/claude-code/managed-settings.d/10-locks.json:2")
	if mine.Connections() != before {
		t.Error("a host outside the managed list was reached")
	}
	deadbolt("allow", "host", mine.Name).Exits(125).Err("locked by")
	deadbolt("status").OK().Out(`^Mode +auto-allow`).Out(`excludedCommands +sh +\[ignored: locked by`).Out(`unlisted host is refused`)
}

func TestSocketGrant(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "curl")
	b := testbed.New(t)
	socket := b.Work + "/docker.sock"
	listener, err := net.Listen("unix", socket)
	testbed.Must(t, err)
	defer listener.Close()
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") })) //nolint:errcheck // ends with the listener
	b.Deadbolt("why", socket).OK().Out(`^socket .*: blocked`)
	get := []string{"run", "curl", "-fsS", "--noproxy", "*", "--unix-socket", socket, "http://localhost/"}
	b.Deadbolt(get...).Fails().Lacks("served")

	b.Deadbolt("allow", "socket", socket).OK().Err("a way out of the sandbox")
	b.Deadbolt("why", socket).OK().Out(`^socket .*: allowed`)
	b.Deadbolt(get...).OK().Out("served")
	b.Deadbolt("revoke", "socket", socket).OK()
	b.Deadbolt(get...).Fails().Lacks("served")
}
