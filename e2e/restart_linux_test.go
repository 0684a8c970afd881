package e2e

import (
	"fmt"
	"net"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// period returns a timer's, in seconds. An emulated processor needs a longer one, or it
// does nothing but handle signals.
func period(seconds float64) string {
	if testing.Short() {
		seconds *= 20
	}
	return fmt.Sprint(seconds)
}

// underTimer makes socket calls while a timer with SA_RESTART keeps firing.
const underTimer = `
import signal, socket, sys
remote, host_socket, abstract = (sys.argv[1], 80), sys.argv[2], "\0" + sys.argv[2]
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, *[float(sys.argv[-1])] * 2)
for _ in range(300):
    with socket.socket() as s:
        s.connect(remote)
        s.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert s.recv(4) == b"HTTP"
    for address in host_socket, abstract:
        with socket.socket(socket.AF_UNIX) as s:
            s.connect(address)
            assert s.recv(2) == b"hi"
a, b = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
b.setblocking(False)
repeated = 0
for n in range(3000):
    a.sendmsg([b"%d" % n])
    assert b.recv(9) == b"%d" % n
    try:
        b.recv(9)
        repeated += 1
    except BlockingIOError:
        pass
signal.setitimer(signal.ITIMER_REAL, 0)
print("repeated", repeated)
`

func TestRestartedCallsBeforeLinux519(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "testnet", "python3")
	b := testbed.New(t)
	api, socket := b.Host("api"), b.Work+"/s"
	for _, address := range []string{socket, "@" + socket} {
		l, err := net.Listen("unix", address)
		testbed.Must(t, err)
		defer l.Close()
		go func() {
			for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
				fmt.Fprint(conn, "hi")
				conn.Close()
			}
		}()
	}
	settings := fmt.Sprintf(`--settings={"sandbox":{"network":{"allowUnixSockets":[%q,%q]}}}`, socket, "@"+socket)
	// Without Landlock, init also sends datagrams for the command.
	b.Run("without", "landlock", "without", "killable", "deadbolt", "run", settings, "--allow-host", api.Name,
		"python3", "-c", underTimer, api.Name, socket, period(0.002)).OK().
		Out(`repeated \d$`) // hundreds without the remedy; the kernel still loses an answer that crosses a signal
}

// quickTimer fires more often than the supervisor can connect to the host's socket.
const quickTimer = `
import signal, socket, sys
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
period = float(sys.argv[2])
for _ in range(20):
    with socket.socket(socket.AF_UNIX) as s:
        signal.setitimer(signal.ITIMER_REAL, period, period)
        s.connect("\0" + sys.argv[1])
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(s.recv(9).decode())
`

func TestRestartedConnectReachesTheHostOnce(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "python3")
	b := testbed.New(t)
	name := b.Work + "/s"
	l, err := net.Listen("unix", "@"+name)
	testbed.Must(t, err)
	defer l.Close()
	go func() {
		for n := 1; ; n++ {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			fmt.Fprint(conn, n)
			conn.Close()
		}
	}()
	settings := fmt.Sprintf(`--settings={"sandbox":{"network":{"allowUnixSockets":[%q]}}}`, "@"+name)
	b.Run("without", "killable", "deadbolt", "run", settings, "python3", "-c", quickTimer, name, period(0.0003)).OK().Out(`^20\n\z`) // hundreds, if each restart connected anew
}

// busyListener connects to a full queue, which has room only after several signals.
const busyListener = `
import os, signal, socket, sys, time
path = os.environ["TMPDIR"] + "/busy"
listener, first, second = (socket.socket(socket.AF_UNIX) for _ in range(3))
listener.bind(path)
listener.listen(0)
first.connect(path)
if os.fork() == 0:
    time.sleep(0.3)
    listener.accept()
    listener.accept()[0].send(b"hi")
    os._exit(0)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, *[float(sys.argv[-1])] * 2)
second.connect(path)
signal.setitimer(signal.ITIMER_REAL, 0)
print(second.recv(2))
os.unlink(path)
`

func TestRestartedConnectToABusyListener(t *testing.T) {
	t.Parallel()
	testbed.Needs(t, "python3")
	b := testbed.New(t)
	b.Run("python3", "-c", busyListener, period(0.002)).OK().Out("b'hi'")
	// Without Landlock, init makes every connection for the command.
	b.Run("without", "landlock", "deadbolt", "run", "python3", "-c", busyListener, period(0.002)).OK().Out("b'hi'")
	b.Run("without", "landlock", "without", "killable", "deadbolt", "run", "python3", "-c", busyListener, period(0.002)).OK().Out("b'hi'")
}
