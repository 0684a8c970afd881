package e2e

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// hostQuestion matches the end of the question about a new host.
const hostQuestion = `anything else refuses: `

func TestRunParallelConnectionsShareAQuestion(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "curl", "testnet")
	b := testbed.New(t)
	h := b.Host("api")
	term := b.Terminal(b.Command("deadbolt", "run", "-c", "for i in 1 2 3 4 5 6; do curl -fsS https://"+h.Name+"/ & done; wait"))
	question := term.Expect(hostQuestion)[0]
	term.Type("y\n")
	r := term.Wait().OK()
	if strings.Count(r.Stdout, question) != 1 || len(h.Requests()) != 6 {
		t.Errorf("%d requests arrived, and %s", len(h.Requests()), r)
	}
}

func TestRunCommandCannotTouchTheQuestion(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "curl", "testnet")
	for name, c := range map[string]struct{ meddle, typedAhead, answer string }{
		"printing y":       {meddle: "echo y; echo y > /dev/tty; probe inject 'y\n'", answer: "n\n"},
		"typed ahead":      {typedAhead: "y\n", answer: "n\n"},
		"reading":          {meddle: "cat < /dev/tty > swallowed &", answer: "y\n"},
		"silencing":        {meddle: "stty raw -echo", answer: "y\r"},
		"closing its ends": {meddle: "exec > /dev/null 2>&1 < /dev/null", answer: "y\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := testbed.New(t)
			h := b.Host("api")
			term := b.Terminal(b.Command("deadbolt", "run", "-c",
				c.meddle+"\necho set > /dev/tty; until test -e go; do sleep 0.02; done; curl -fsS https://"+h.Name+"/; true"))
			term.Expect("set")
			term.Type(c.typedAhead)
			term.Expect(c.typedAhead)
			b.Write("go", "")
			term.Expect(hostQuestion)
			if h.Connections() > 0 {
				t.Fatal("the host was reached before the answer")
			}
			term.Type(c.answer)
			r := term.Wait().OK()
			if want := c.answer[0] == 'y'; (len(h.Requests()) == 1) != want || b.Exists("swallowed") && b.Read("swallowed") != "" {
				t.Errorf("after the answer %q, %d requests arrived, and %s", c.answer, len(h.Requests()), r)
			}
		})
	}
}

func TestRunTunnelsPassEndingsThrough(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	h := b.Host("raw")
	afterEOF := h.TCP(7001, func(conn *net.TCPConn) {
		got, err := io.ReadAll(conn)
		fmt.Fprintf(conn, "got %q, %v", got, err)
	})
	resetting := h.TCP(7002, func(conn *net.TCPConn) {
		_, _ = io.Copy(io.Discard, conn)
		_ = conn.SetLinger(0)
	})
	for _, protocol := range []string{"connect", "socks"} {
		tunnel := func(endpoint string) testbed.Result {
			return b.Deadbolt("run", "--allow-host", endpoint, "-c", "printf 1234 | probe tunnel "+protocol+" "+endpoint)
		}
		tunnel(afterEOF).OK().Out(`^got "1234", <nil>$`)
		tunnel(resetting).Fails().Err("ECONNRESET").Lacks("no tunnel")
	}
}

func TestRunMalformedNamesAreNotLookedUp(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	testbed.Needs(t, "testnet")
	h := b.Host("good")
	var script strings.Builder
	for _, label := range []string{`a\x00b`, `a b`, `a..b`, `a/b`, `a@b`, `a%00b`, `a#b`, `a\\b`, `a\r\nb`, `*`, strings.Repeat("x", 64)} {
		for _, protocol := range []string{"connect", "socks"} {
			fmt.Fprintf(&script, "probe tunnel %s '%s.%s:80' && echo TUNNEL\n", protocol, label, b.Domain)
		}
	}
	b.Deadbolt("run", "--allow-host", "*."+b.Domain, "-c", script.String()+"true").OK().Lacks("TUNNEL|\x00")
	if queries := b.Queries(); len(queries) > 0 {
		t.Errorf("looked up %q", queries)
	}
	b.Deadbolt("run", "--allow-host", "*."+b.Domain, "probe", "tunnel", "socks", h.Name+":80").OK()
}

func TestRunHostPortsAreOutOfReach(t *testing.T) {
	t.Parallel()
	addrs := []string{"127.0.0.1"}
	if testbed.Isolated() {
		addrs = append(addrs, testbed.OwnAddr)
	}
	for _, addr := range addrs {
		b := testbed.New(t)
		l, err := net.Listen("tcp", addr+":0")
		testbed.Must(t, err)
		endpoint := l.Addr().String()
		greet(t, l)

		b.Deadbolt("run", "probe", "dial", "tcp", endpoint).Lacks("greetings").Fails()
		b.Deadbolt("run", "probe", "tunnel", "connect", endpoint).Fails().Err("no tunnel")
		if testbed.Isolated() {
			// An approved name may not lead there either.
			name := b.Resolve("rebound", netip.MustParseAddr(addr))
			b.Deadbolt("run", "--allow-host", name, "probe", "tunnel", "connect", strings.Replace(endpoint, addr, name, 1)).
				Fails().Err("no tunnel").Err("deadbolt: blocked connection to " + name)
		}
		b.Deadbolt("run", "--allow-host", endpoint, "probe", "tunnel", "connect", endpoint).OK().Out("greetings")
	}
}

// greet answers each connection with "greetings" until the test ends.
func greet(t *testing.T, l net.Listener) {
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			fmt.Fprintln(conn, "greetings")
			conn.Close()
		}
	}()
}

func TestRunHostSocketsAreOutOfReach(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Project = b.Temp + "/p" // short enough for a socket's path
	b.Write("README", "")
	addrs := []string{b.Temp + "/outside.sock", b.Project + "/in-project.sock"}
	if runtime.GOOS == "linux" {
		addrs = append(addrs, "@"+b.Temp)
	}
	for _, addr := range addrs {
		l, err := net.Listen("unix", addr)
		testbed.Must(t, err)
		greet(t, l)
		b.Run("probe", "dial", "unix", addr).OK().Out("greetings")
		b.Deadbolt("run", "probe", "dial", "unix", addr).Lacks("greetings").Fails()
	}

	datagrams, err := net.ListenPacket("unixgram", b.Temp+"/datagram.sock")
	testbed.Must(t, err)
	defer datagrams.Close()
	send := func(text string) string {
		return "printf " + text + " | probe dial unixgram " + b.Temp + "/datagram.sock"
	}
	b.Deadbolt("run", "-c", send("inside")).Fails()
	if runtime.GOOS == "linux" {
		b.Deadbolt("run", "probe", "send-from-pair", b.Temp+"/datagram.sock").Fails()
	}
	b.Run("sh", "-c", send("outside")).OK()
	wantFirstDatagram(t, datagrams, "outside")
}

func TestRunUDPGoesNowhere(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	h := b.Host("good")
	datagrams, err := net.ListenPacket("udp", h.Addr.String()+":0")
	testbed.Must(t, err)
	defer datagrams.Close()
	send := " | probe dial udp " + datagrams.LocalAddr().String()
	b.Deadbolt("run", "--allow-host", h.Name, "-c", "printf inside"+send+"; probe lookup secret."+b.Domain+"; true").OK()
	b.Run("sh", "-c", "printf outside"+send).OK()
	wantFirstDatagram(t, datagrams, "outside")
	if testbed.Isolated() && len(b.Queries()) > 0 {
		t.Errorf("looked up %q", b.Queries())
	}
}

func wantFirstDatagram(t *testing.T, conn net.PacketConn, want string) {
	t.Helper()
	buf := make([]byte, 100)
	n, _, err := conn.ReadFrom(buf)
	if err != nil || string(buf[:n]) != want {
		t.Errorf("the first datagram is %q (%v), want %q", buf[:n], err, want)
	}
}
