package e2e

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

const localBinding = `{"sandbox": {"network": {"allowLocalBinding": true}}}`

func hasGateway() bool { return !strings.Contains(os.Getenv("DEADBOLT_TEST_LIMITS"), "listener=off") }

func needsGateway(t *testing.T) {
	t.Helper()
	testbed.Needs(t, "testnet")
	if !hasGateway() {
		t.Skip("the binary under test has no gateway")
	}
}

var lastPort atomic.Int32

// freePort returns a port that nothing else in the suite's own network uses.
func freePort() string { return strconv.Itoa(21000 + int(lastPort.Add(1))) }

func TestGatewayRoutesByName(t *testing.T) {
	t.Parallel()
	needsGateway(t)
	b := testbed.New(t)
	api, six, other := b.Host("api"), b.Host6("six"), b.Host("other")
	echo := func(c *net.TCPConn) { _, _ = io.Copy(c, c) }
	api.TCP(7, echo)
	six.TCP(7, echo)
	listed := b.EtcHosts("listed", api.Addr)
	for _, host := range []string{api.Name, six.Name, listed, api.Addr.String(), six.Addr.String()} {
		dial := "echo ping | probe dial tcp '" + net.JoinHostPort(host, "7") + "'"
		b.Deadbolt("run", "--allow-host", host, "-c", dial).OK().Out("^ping$")
	}
	before := api.Connections()
	b.Deadbolt("run", "probe", "dial", "tcp", other.Name+":80").Fails().Err("no such host").Err("deadbolt allow host " + other.Name)
	b.Deadbolt("run", "--allow-host", api.Name+":80", "probe", "dial", "tcp", api.Name+":7").
		Fails().Err("connect: permission denied").Err("blocked connection to " + api.Name + ":7")
	b.Deadbolt("run", "--allow-host", api.Name, "probe", "dial", "tcp", api.Addr.String()+":7").
		Fails().Err("connect: permission denied").Err("deadbolt allow host " + api.Addr.String() + ":7")
	b.Deadbolt("run", "--allow-host", api.Name, "probe", "dial", "tcp", api.Name+":1").Fails().Err("cannot reach .*: connection refused")
	if api.Connections() != before || other.Connections() != 0 || strings.Contains(fmt.Sprint(b.Queries()), other.Name) {
		t.Errorf("something got out; the resolver saw %q", b.Queries())
	}
}

// A name in the sandbox's hosts file needs no query, and is judged like any other.
func TestApprovedNamesAreInTheHostsFile(t *testing.T) {
	t.Parallel()
	needsGateway(t)
	b := testbed.New(t)
	api, denied := b.Host("api"), b.Host("denied")
	api.TCP(7, func(c *net.TCPConn) { _, _ = io.Copy(c, c) })
	local := b.EtcHosts("local", netip.MustParseAddr("127.0.0.1"))
	settings := fmt.Sprintf(`{"sandbox": {"network": {"allowedDomains": ["%s:7", %q, %q], "deniedDomains": [%[3]q]}}}`, api.Name, local, denied.Name)
	run := func(script string) testbed.Result { return b.Deadbolt("run", "--settings", settings, "-c", script) }
	run("cat /etc/hosts").OK().Out(`^198\.18\.0\.\d+ ` + api.Name + "$").Lacks(denied.Name).Lacks(`198\.18\..* ` + local)
	run("echo ping | probe dial tcp " + api.Name + ":7").OK().Out("^ping$")
	before := api.Connections()
	run("probe dial tcp " + api.Name + ":80").Fails().Err("blocked connection to " + api.Name + ":80")
	if api.Connections() != before {
		t.Error("a port that no rule names was reached")
	}
}

// Connections that follow each other closely take a shorter way through init.
func TestGatewayJudgesEveryConnectionOfABurst(t *testing.T) {
	t.Parallel()
	needsGateway(t)
	b := testbed.New(t)
	api, six := b.Host("api"), b.Host6("six")
	for _, h := range []*testbed.Host{api, six} {
		h.TCP(7, func(c *net.TCPConn) { _, _ = io.WriteString(c, h.Name+"\n") })
	}
	b.Deadbolt("allow", "host", api.Name).OK()
	script := "while read step; do for to in " + api.Name + " '[" + six.Addr.String() + "]'; do for i in 1 2 3; do " +
		"probe dial tcp $to:7 </dev/null; done; done; echo $step; done"
	cmd := b.Command("deadbolt", "run", "--allow-host", six.Addr.String(), "-c", script)
	steps, err := cmd.StdinPipe()
	testbed.Must(t, err)
	running := b.Start(cmd)
	fmt.Fprintln(steps, "allowed")
	running.Stdout.Expect("(" + api.Name + "\n){3}(" + six.Name + "\n){3}allowed")
	b.Deadbolt("revoke", "host", api.Name).OK()
	fmt.Fprintln(steps, "revoked")
	steps.Close()
	running.Wait().OK().Out("allowed\n(" + six.Name + "\n){3}revoked").Err("deadbolt allow host " + api.Name)
	if api.Connections() != 3 {
		t.Errorf("the host had %d connections; want 3", api.Connections())
	}
}

func TestGatewayAsksOnTheTerminal(t *testing.T) {
	t.Parallel()
	needsGateway(t)
	b := testbed.New(t)
	endpoint := b.Host("api").TCP(7, func(c *net.TCPConn) { _, _ = io.WriteString(c, "greetings\n") })
	term := b.Terminal(b.Command("deadbolt", "run", "-c", "probe dial tcp "+endpoint+" </dev/null"))
	term.Expect("allow a connection to " + endpoint)
	term.Expect("refuses: ")
	term.Type("y\n")
	term.Expect("greetings")
	term.Wait().OK()
}

func TestGatewayReachesListedLocalPortsOnly(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "testnet")
	b := testbed.New(t)
	listed, unlisted, unused := freePort(), freePort(), freePort()
	for _, port := range []string{listed, unlisted} {
		l, err := net.Listen("tcp", "127.0.0.1:"+port)
		testbed.Must(t, err)
		greet(t, l)
	}
	run := func(script string) testbed.Result {
		return b.Deadbolt("run", "--settings", `{"sandbox": {"network": {"allowLocalPorts": [`+listed+`]}}}`, "-c", script)
	}
	run("probe dial tcp localhost:" + listed).OK().Out("greetings")
	if !hasGateway() {
		run("probe dial tcp localhost:" + unlisted).Fails().Lacks("greetings")
		return
	}
	run("probe dial tcp localhost:" + unlisted).Fails().Lacks("greetings").Err("allowLocalPorts").Err("allow host localhost:" + unlisted)
	run("probe dial tcp localhost:" + unused).Fails().Err("refused").Lacks("blocked")
	// A server of the command's own comes first, for as long as it is there.
	run("probe serve tcp :" + listed + " probe dial tcp localhost:" + listed + "; probe dial tcp localhost:" + listed).OK().Out("inside\ngreetings")
}

func TestGatewayPublishesPorts(t *testing.T) {
	t.Parallel()
	needsGateway(t)
	b := testbed.New(t)
	port := freePort()
	start := func(args ...string) (*testbed.Process, io.Closer) {
		cmd := b.Command("deadbolt", append(args, "-c", "probe serve tcp :"+port+" sh -c 'echo up; read x'; echo down; cat")...)
		input, err := cmd.StdinPipe()
		testbed.Must(t, err)
		p := b.Start(cmd)
		p.Stdout.Expect("up")
		return p, closeServer{input, p}
	}
	dial := []string{"probe", "dial", "tcp", "localhost:" + port}
	outside := func() testbed.Result { return b.Run(dial[0], dial[1:]...) }

	private, stop := start("run")
	outside().Fails()
	stop.Close()
	private.Stderr.Expect("deadbolt allow listen")

	_, stop = start("run", "--settings", localBinding)
	outside().OK().Out("inside")
	b.Run("probe", "dial", "tcp", testbed.OwnAddr+":"+port).Fails()
	b.Deadbolt(append([]string{"run"}, dial...)...).OK().Out("inside")
	b.Deadbolt("run", "--settings", localBinding, "probe", "serve", "tcp", ":"+port, "true").Fails().Err("address already in use").Err("a program outside this sandbox has it")
	b.Deadbolt("run", "probe", "serve", "tcp", ":"+port, "true").OK() // an unpublished port clashes with nothing
	project := b.Project
	b.Project = b.Work + "/other"
	b.Write("README", "")
	b.Deadbolt(append([]string{"run"}, dial...)...).Fails().Err("allowLocalPorts")
	b.Project = project

	// Once the server has gone, the port is the host's again, and closed to commands.
	stop.Close()
	var l net.Listener
	b.Await("the port to be withdrawn", func() bool {
		l, _ = net.Listen("tcp", "127.0.0.1:"+port)
		return l != nil
	})
	greet(t, l)
	b.Deadbolt(append([]string{"run"}, dial...)...).Fails().Lacks("greetings")
}

func TestAllowListenPublishesARunningServer(t *testing.T) {
	t.Parallel()
	needsGateway(t)
	for name, flags := range map[string][]string{"plain run": nil, "session": {"--session", "dev"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := testbed.New(t)
			port := freePort()
			run := func(args ...string) []string { return slices.Concat([]string{"run"}, flags, args) }
			cmd := b.Command("deadbolt", run("probe", "serve", "tcp", ":"+port, "sh", "-c", "echo up; read x")...)
			input, err := cmd.StdinPipe()
			testbed.Must(t, err)
			defer b.Deadbolt("stop")
			defer input.Close()
			server := b.Start(cmd)
			server.Stdout.Expect("up")
			server.Stderr.Expect("deadbolt allow listen")
			visit := func() testbed.Result { return b.Run("probe", "dial", "tcp", "localhost:"+port) }
			visit().Fails()

			b.Deadbolt("allow", "listen").OK()
			b.Await("the port to be published", func() bool { return strings.Contains(visit().Stdout, "inside") })

			// Later servers meet the host's ports as they would natively.
			taken := freePort()
			l, err := net.Listen("tcp", "127.0.0.1:"+taken)
			testbed.Must(t, err)
			greet(t, l)
			b.Deadbolt(run("probe", "serve", "tcp", ":"+taken, "true")...).Fails().Err("address already in use")
			visit().OK().Out("inside")

			b.Deadbolt("revoke", "listen").OK()
			visit().Lacks("inside")
		})
	}
}

// closeServer ends a test's server and leaves its sandbox running.
type closeServer struct {
	input   io.Writer
	process *testbed.Process
}

func (c closeServer) Close() error {
	_, err := io.WriteString(c.input, "\n")
	c.process.Stdout.Expect("down")
	return err
}

// socketBed has a project whose path is short enough for a socket's.
func socketBed(t *testing.T) *testbed.Bed {
	t.Helper()
	needsGateway(t)
	b := testbed.New(t)
	b.Project = b.Temp + "/p"
	b.Write("README", "")
	return b
}

func TestGatewayOwnUnixSocketsWork(t *testing.T) {
	t.Parallel()
	b := socketBed(t)
	for _, addr := range []string{"relative.sock", "$TMPDIR/s", "@name"} {
		b.Deadbolt("run", "-c", "probe serve unix "+addr+" probe dial unix "+addr).OK().Out("inside").Lacks("blocked")
	}
	b.Deadbolt("run", "-c", "echo ping | probe serve unixgram d.sock probe dial unixgram d.sock").OK().Out("ping")

	// Programs clear a dead server's socket only on this answer.
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: b.Path("dead.sock")})
	testbed.Must(t, err)
	dead.SetUnlinkOnClose(false)
	dead.Close()
	b.Deadbolt("run", "probe", "dial", "unix", "dead.sock").Fails().Err("connection refused").Lacks("blocked")
}

func TestGatewayListedHostSockets(t *testing.T) {
	t.Parallel()
	b := socketBed(t)
	b.Home = b.Temp + "/h"
	b.Setenv("HOME", b.Home)
	key := b.Write("~/.gnupg/key", "dummy secret")
	agent, plain, docker, abstract := b.Path("~/.gnupg/S.agent"), b.Temp+"/a.sock", b.Temp+"/docker.sock", "@"+b.Temp
	for _, addr := range []string{agent, plain, docker, abstract} {
		l, err := net.Listen("unix", addr)
		testbed.Must(t, err)
		greet(t, l)
	}
	run := func(listed, script string) testbed.Result {
		return b.Deadbolt("run", "--settings", `{"sandbox": {"network": {"allowUnixSockets": ["`+listed+`"]}}}`, "-c", script)
	}
	for listed, addr := range map[string]string{agent: agent, b.Path("~/.gnupg"): agent, b.Temp + "/a.*": plain, abstract: abstract} {
		run(listed, "probe dial unix "+addr+" && ! cat "+key).OK().Out("greetings").Lacks("dummy secret")
	}
	run(agent, "probe dial unix "+plain).Fails().Lacks("greetings").Err("deadbolt allow socket " + plain)
	run(agent, "probe dial unix "+abstract).Fails().Lacks("greetings").Err("blocked connection to socket @")
	run(agent, "probe dial unix "+docker).Fails().Err("Docker is a way out").Lacks("allow socket")
	run(docker, "probe dial unix "+docker).OK().Out("greetings").Err("is a way out of the sandbox: Docker")
	b.Deadbolt("run", "--settings", `{"sandbox": {"network": {"allowAllUnixSockets": true}}}`,
		"-c", "probe dial unix "+plain+" && probe dial unix "+abstract).OK().Out("greetings\ngreetings")

	datagrams, err := net.ListenPacket("unixgram", b.Temp+"/d.sock")
	testbed.Must(t, err)
	defer datagrams.Close()
	run(b.Temp+"/d.sock", "printf listed | probe dial unixgram "+b.Temp+"/d.sock").OK()
	wantFirstDatagram(t, datagrams, "listed")
}

func TestInheritedSocketsThatCouldBePointedElsewhereAreRefused(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	run := func(fd int) testbed.Result {
		input := os.NewFile(uintptr(fd), "socket")
		defer input.Close()
		cmd := b.Command("deadbolt", "run", "echo", "started")
		cmd.Stdin = input
		return b.Start(cmd).Wait()
	}
	for _, c := range [][2]int{
		{syscall.AF_INET, syscall.SOCK_STREAM}, {syscall.AF_INET, syscall.SOCK_DGRAM},
		{syscall.AF_UNIX, syscall.SOCK_STREAM}, {syscall.AF_UNIX, syscall.SOCK_DGRAM},
	} {
		fd, err := syscall.Socket(c[0], c[1]|syscall.SOCK_CLOEXEC, 0)
		testbed.Must(t, err)
		if c == [2]int{syscall.AF_INET, syscall.SOCK_STREAM} {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			testbed.Must(t, err)
			greet(t, l)
			_ = syscall.Connect(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: l.Addr().(*net.TCPAddr).Port}) // if interrupted, it goes on
		}
		run(fd).Exits(125).Err("descriptor 0: it is a socket").Lacks("started")
	}
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	testbed.Must(t, err)
	syscall.Close(pair[1])
	run(pair[0]).OK().Out("started")
}
