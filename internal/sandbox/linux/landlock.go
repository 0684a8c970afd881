//go:build linux

package linux

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/landlock"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

// landlockOnly starts init as an ordinary child. No PID namespace ends with it,
// so it has to outlive the supervisor, and a SIGKILL to the supervisor's group,
// in order to end the command's processes itself.
func landlockOnly(job engine.Job) spawn.Launch {
	l := spawn.Init()
	l.Sys.Setpgid = job == engine.JobForeground || job == engine.JobBackground
	return l
}

// checkLandlockOnly says why the engine cannot enforce p with these features.
func checkLandlockOnly(p *policy.Policy, f plan.Features) error {
	switch disk := whyNoLandlock(p.Files, unix.Statfs); {
	case disk != "": // no refusal, which would let an allowed command run unconfined
		return errors.New("the landlock engine cannot run: " + disk)
	case p.Engine.PrivateTmp.Value:
		return fmt.Errorf("%s: privateTmp needs a mount, which the landlock engine cannot make", p.Engine.PrivateTmp.Source)
	case !f.Guard:
		return &refusal{f.Engine, errors.New("the guard cannot run: " + whyNoGuard(p, f))}
	}
	return nil
}

// listenOnHost serves the proxy on the host's loopback, and returns the port. Other
// users could reach that too, so it has a password.
func (b *sandbox) listenOnHost() (uint16, error) {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, fmt.Errorf("listen for the proxy: %w", err)
	}
	b.token = rand.Text()
	b.serveProxy(l)
	return l.Addr().(*net.TCPAddr).AddrPort().Port(), nil
}

// weakerLandlockOnly is the engine's own table of promises.
func weakerLandlockOnly(f plan.Features) []string {
	notes := []string{
		"landlock engine: the names of hidden files, and the host's processes with their command lines, can be seen",
		"landlock engine: /dev/shm and the user's terminals under /dev/pts are shared with the host, and host processes can connect to a command's listeners",
		"landlock engine: only programs that follow the proxy variables reach approved hosts; there is no UDP, Unix datagram socket or System V IPC",
		"landlock engine: if init itself is killed, the command's processes go on, still confined and unable to write the project or connect",
	}
	if f.ABI < landlock.ABIScopes {
		notes = append(notes, "landlock engine before Linux 6.12: a signal could reach a host process that has just reused a sandboxed one's ID")
	}
	return notes
}
