package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/testbed"
)

// sessionBed is a bed with a session named dev.
type sessionBed struct{ *testbed.Bed }

func newSessionBed(t *testing.T) sessionBed {
	t.Parallel()
	b := testbed.New(t)
	t.Cleanup(func() {
		// The test's context has ended, and with it any command of the bed's.
		stop := b.Command("deadbolt", "stop")
		_ = (&exec.Cmd{Path: stop.Path, Args: stop.Args, Dir: stop.Dir, Env: stop.Env}).Run() // it ends with its home folder too
	})
	return sessionBed{b}
}

func (b sessionBed) command(script string, flags ...string) *exec.Cmd {
	return b.Command("deadbolt", append(append([]string{"run", "--session", "dev"}, flags...), "-c", script)...)
}

func (b sessionBed) in(script string, flags ...string) testbed.Result {
	b.T().Helper()
	return b.Start(b.command(script, flags...)).Wait()
}

// daemon is a script that leaves a server behind, with its ID in NAME.pid.
func daemon(name, port string) string {
	return fmt.Sprintf(`mkfifo "$TMPDIR/%[1]s"; probe serve tcp 127.0.0.1:%[2]s sh -c 'echo >"$TMPDIR/%[1]s"; exec sleep 900' & `+
		`echo $! >%[1]s.pid; read _ <"$TMPDIR/%[1]s"; rm "$TMPDIR/%[1]s"; `, name, port)
}

func dial(port string) string { return "probe dial tcp 127.0.0.1:" + port + " </dev/null" }

type listedSession struct {
	Name, Agent string
	OwnerPid    int
	Processes   []struct {
		PID                    int
		CommandLine, StartedBy string
		Ports                  []int
		Background             bool
	}
}

func (b sessionBed) sessions() []listedSession {
	b.T().Helper()
	var listing struct{ Sessions []listedSession }
	testbed.Must(b.T(), json.Unmarshal([]byte(b.Deadbolt("ps", "--json").OK().Stdout), &listing))
	return listing.Sessions
}

// family returns the only session's owner and all below it, as the host sees them.
func (b sessionBed) family() []int {
	b.T().Helper()
	all := b.sessions()
	if len(all) != 1 {
		b.T().Fatalf("sessions: %+v", all)
	}
	pids, err := testbed.Family(all[0].OwnerPid)
	testbed.Must(b.T(), err)
	return pids
}

func (b sessionBed) awaitEnd(pids []int) {
	b.T().Helper()
	b.Await(fmt.Sprint("the end of ", pids), func() bool { return len(b.Alive(pids)) == 0 })
}

// runs reports whether any session has a process with that text in its command line.
func (b sessionBed) runs(text string) bool {
	for _, s := range b.sessions() {
		for _, p := range s.Processes {
			if strings.Contains(p.CommandLine, text) {
				return true
			}
		}
	}
	return false
}

// needsOneLoopback is for processes that started under different rules.
func needsOneLoopback(t *testing.T) {
	if testbed.Engine() != "namespaces" {
		t.Skip("only the namespaces engine joins processes across a change of rules")
	}
}
