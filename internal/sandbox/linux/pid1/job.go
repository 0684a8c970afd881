//go:build linux

package pid1

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// job is the running command. One goroutine owns it.
type job struct {
	*sandbox
	pid     int
	changes chan change

	heard       map[syscall.Signal]time.Time // signals that came to the whole group
	groupPaused bool                         // init has passed on a stop that the supervisor has had too
	frozen      *freezer
}

// change is a child's new state. Its channel closes when no child is left.
type change struct {
	pid    int
	status unix.WaitStatus
}

func newJob(s *sandbox, pid int) *job {
	return &job{sandbox: s, pid: pid, changes: make(chan change), heard: map[syscall.Signal]time.Time{}}
}

// supervise returns when the command and all that it started have ended.
func (j *job) supervise(signals <-chan os.Signal) (engine.Exit, error) {
	go j.reap()
	orders, due := make(chan protocol.Order), make(chan syscall.Signal)
	go j.listen(orders)
	for {
		select {
		case sig := <-signals:
			j.groupSignal(sig.(syscall.Signal))
		case order := <-orders:
			j.obey(order, due)
		case sig := <-due:
			j.deliver(sig)
		case c, ok := <-j.changes:
			switch {
			case !ok:
				return engine.Exit{}, errors.New("lost track of the command")
			case c.pid != j.pid:
			case c.status.Exited():
				return engine.Exit{Code: c.status.ExitStatus(), Leftover: j.endRest()}, nil
			case c.status.Signaled():
				return engine.Exit{Signal: c.status.Signal(), Leftover: j.endRest()}, nil
			default:
				j.stopped(syscall.Signal(c.status >> 8 & 0xff))
			}
		}
	}
}

func (j *job) reap() {
	defer close(j.changes)
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL|unix.WUNTRACED, nil)
		if err == nil {
			j.changes <- change{pid, status}
		} else if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// listen passes on orders, and ends the sandbox when the supervisor has gone.
func (j *job) listen(orders chan<- protocol.Order) {
	for {
		order, _, err := j.conn.Receive()
		if err != nil {
			j.abort()
		}
		orders <- order
	}
}

func (j *job) obey(order protocol.Order, due chan<- syscall.Signal) {
	var err error
	switch {
	case order.Signal == unix.SIGKILL:
		signalAll(unix.SIGKILL)
		return
	case order.Signal != 0:
		time.AfterFunc(signalDelay, func() { due <- order.Signal })
		return
	case order.Continue != nil:
		j.resumeJob(order.Continue.Foreground)
		return
	case order.Stopped && !j.isStopped():
		err = errors.New("the command is not stopped")
	case order.Freeze && j.frozen == nil:
		j.frozen, err = freeze()
	case order.Thaw && j.frozen != nil:
		err, j.frozen = j.frozen.thaw(), nil
	}
	done := protocol.Done{}
	if err != nil {
		done.Error = err.Error()
	}
	j.send(protocol.Event{Done: &done})
}

// endRest ends what the command left running, and returns the names. A process
// that is just finishing, like the tee in `make > >(tee log)`, gets to.
func (j *job) endRest() []string {
	const toFinish, toCleanUp = 100 * time.Millisecond, 400 * time.Millisecond
	if j.allEnded(toFinish) {
		return nil
	}
	var names []string
	rest, _ := proctree.Descendants(os.Getpid()) // they are ended all the same
	for _, t := range rest {
		if t.State != 'Z' {
			names = append(names, t.Name)
		}
	}
	signalAll(unix.SIGTERM)
	for patience := toCleanUp; !j.allEnded(patience); {
		signalAll(unix.SIGKILL)
	}
	slices.Sort(names)
	return names
}

func (j *job) allEnded(patience time.Duration) bool {
	if errors.Is(unix.Waitid(unix.P_ALL, 0, nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil), unix.ECHILD) {
		return true
	}
	for timeout := time.After(patience); ; {
		select {
		case _, ok := <-j.changes:
			if !ok {
				return true
			}
		case <-timeout:
			return false
		}
	}
}

// signalAll reaches every other process of the sandbox, and reports whether any
// may still be running.
func signalAll(sig syscall.Signal) (found bool) {
	if hasNamespaces() {
		return unix.Kill(-1, sig) == nil
	}
	processes, err := proctree.Descendants(os.Getpid())
	for _, p := range processes {
		// A zombie may be the first thread of a process whose others live.
		if unix.Kill(p.ID, sig) == nil && (p.State != 'Z' || len(proctree.Threads(p.ID)) > 1) {
			found = true
		}
	}
	return found || err != nil
}
