package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

func TestClientsThatIgnoreProxyVariables(t *testing.T) {
	t.Parallel()
	for program, c := range map[string]struct{ file, source string }{
		"node": {"get.js", `fetch("https://" + process.argv[2]).then(r => r.text()).then(console.log)`},
		"python3": {"get.py", `import socket, sys
s = socket.create_connection((sys.argv[1], 80))
s.sendall(b"GET / HTTP/1.0\r\n\r\n")
print(s.makefile().read())`},
		"java": {"Get.java", `import java.net.*; import java.net.http.*;
class Get { public static void main(String[] a) throws Exception {
  InetAddress.getLocalHost();
  var request = HttpRequest.newBuilder(URI.create("http://" + a[0])).build();
  System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
}}`},
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			needsGateway(t)
			if testbed.Needs(t, program); program == "java" {
				testbed.Slow(t)
			}
			b := testbed.New(t)
			api := b.Host("api")
			b.Write(c.file, c.source)
			b.Deadbolt("run", program, c.file, api.Name).Fails().Err("deadbolt allow host " + api.Name)
			if api.Connections() != 0 {
				t.Error("an unapproved host was reached")
			}
			b.Deadbolt("run", "--allow-host", api.Name, program, c.file, api.Name).OK().Out("hello from api").Lacks("blocked")
		})
	}
}

func TestClientsThatAskForConfiguredFamiliesOnly(t *testing.T) {
	t.Parallel()
	needsGateway(t)
	testbed.Needs(t, "getent")
	if testbed.Engine() != "namespaces" {
		t.Skip("init cannot add addresses")
	}
	b := testbed.New(t)
	api := b.Host("api")
	b.Deadbolt("run", "--allow-host", api.Name, "getent", "ahostsv4", api.Name).OK().Out(`^198\.18\.`)
	if outside := b.Run("getent", "-i", "ahosts", "localhost").OK(); strings.Contains(outside.String(), "::1") {
		b.Deadbolt("run", "getent", "ahosts", "localhost").OK().Out("^::1").Out(`^127\.0\.0\.1`)
	}
}

func TestClientsWithTheirOwnUnixSockets(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "python3", "tmux")
	b := socketBed(t)
	b.Deadbolt("run", "python3", "-c", `import multiprocessing as m; print(m.Manager().list([42])[0])`).OK().Out("^42$")
	b.Deadbolt("run", "-c", `tmux new-session -d -s work cat && tmux list-sessions && tmux kill-server`).OK().Out("^work:")
}

// needsOrdinaryUser skips root's pass, for servers that will not run there.
func needsOrdinaryUser(t *testing.T) {
	t.Helper()
	testbed.Needs(t, "testnet")
	if os.Geteuid() == 0 {
		t.Skip("the server runs in the unprivileged pass")
	}
}

func TestClientsGitOverSSH(t *testing.T) {
	t.Parallel()
	needsOrdinaryUser(t)
	if testbed.Landlock() < 9 { // the agent's socket is then the gateway's business
		needsGateway(t)
	}
	testbed.Needs(t, "git", "ssh", "ssh-agent", "/usr/sbin/sshd")
	b := testbed.New(t)
	host := b.Host("git")
	key, hostKey := b.Path("~/.ssh/id_ed25519"), b.Work+"/host_key"
	b.Write("~/.ssh/known_hosts", "")
	for _, file := range []string{key, hostKey} {
		b.Run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", file).OK()
	}
	host.TCP(2222, func(c *net.TCPConn) {
		f, err := c.File()
		if err != nil {
			return
		}
		defer f.Close()
		sshd := b.Command("/usr/sbin/sshd", "-i", "-e", "-f", os.DevNull, "-h", hostKey, "-o", "StrictModes=no", "-o", "AuthorizedKeysFile="+key+".pub")
		sshd.Stdin, sshd.Stdout = f, f
		_ = sshd.Run()
	})
	// ssh finds its configuration through the account, which is the suite's own.
	b.Write("~/.ssh/known_hosts", "["+host.Name+"]:2222 "+b.Read(hostKey+".pub"))
	config := b.Write(project.AccountHome()+"/.ssh/config", fmt.Sprintf(
		"Host forge\n HostName %s\n Port 2222\n BatchMode yes\n IdentityFile %s\n UserKnownHostsFile %s\n ControlMaster auto\n ControlPath ~/.ssh/%%C\n",
		host.Name, key, b.Path("~/.ssh/known_hosts")))
	t.Cleanup(func() { os.Remove(config) })
	socket := b.Temp + "/agent"
	b.Start(b.Command("ssh-agent", "-D", "-a", socket)).Stdout.Expect("SSH_AUTH_SOCK")
	b.Setenv("SSH_AUTH_SOCK", socket)
	b.Run("ssh-add", key).OK()
	remote, _ := b.GitRepository("/app.git")

	clone := "git clone -q forge:" + remote + " $TMPDIR/app"
	agent := `{"sandbox": {"network": {"allowUnixSockets": ["` + socket + `"]}}}`
	b.Deadbolt("run", "--settings", agent, "-c", clone).Fails().Err("deadbolt allow host " + host.Name)
	if r := b.Deadbolt("run", "--allow-host", host.Name, "-c", clone).Fails(); hasGateway() {
		r.Err("deadbolt allow socket " + socket)
	}
	b.Deadbolt("run", "--settings", agent, "--allow-host", host.Name, "-c", clone+" && cd $TMPDIR/app && ! cat "+key+
		" && git -c gpg.format=ssh -c user.signingKey="+key+".pub commit -q -S --allow-empty -m signed && git push -q").OK().Lacks("PRIVATE KEY")
	b.Run("git", "-C", remote, "cat-file", "commit", "main").OK().Out("BEGIN SSH SIGNATURE")
}

func TestClientsPostgreSQL(t *testing.T) {
	t.Parallel()
	needsOrdinaryUser(t)
	needsGateway(t)
	testbed.Slow(t)
	testbed.Needs(t, "psql")
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	server := append(servers, "postgres")[0]
	testbed.Needs(t, server)
	b := testbed.New(t)
	db, port, data := b.Host("db"), freePort(), b.Work+"/data"
	b.Run(strings.TrimSuffix(server, "postgres")+"initdb", "--no-sync", "--auth=trust", data).OK()
	b.Write(data+"/pg_hba.conf", "host all all all trust\n")
	postgres := b.Start(b.Command(server, "-D", data, "-p", port, "-h", "127.0.0.1,"+db.Addr.String(), "-k", ""))
	postgres.Stderr.Expect("ready to accept connections")
	for _, host := range []string{db.Name, "localhost"} {
		psql := []string{"psql", "-h", host, "-p", port, "-Atc", "select 6 * 7", "postgres"}
		b.Deadbolt(append([]string{"run"}, psql...)...).Fails().Err("deadbolt allow host " + host)
		b.Deadbolt(append([]string{"run", "--allow-host", host + ":" + port}, psql...)...).OK().Out("^42$")
	}
	postgres.Signal(syscall.SIGINT)
	postgres.Wait().OK()
}

func TestClientsSeeAGrantFromAnotherTerminal(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "testnet")
	b := testbed.New(t)
	api := b.Host("api")
	cmd := b.Command("deadbolt", "run", "-c", "while read step; do probe get http://"+api.Name+" >/dev/null; echo $step $?; done")
	steps, err := cmd.StdinPipe()
	testbed.Must(t, err)
	running := b.Start(cmd)
	try := func(step, status string) {
		fmt.Fprintln(steps, step)
		if got := running.Stdout.Expect(step + ` (\d+)\n`)[1]; got != status {
			t.Errorf("%s: status %s; want %s", step, got, status)
		}
	}
	try("before", "1")
	b.Deadbolt("allow", "host", api.Name).OK()
	try("allowed", "0")
	b.Deadbolt("revoke", "host", api.Name).OK()
	try("revoked", "1")
	steps.Close()
	running.Wait()
}
