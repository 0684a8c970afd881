//go:build linux

package pid1

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/kernel/proctree"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// supervise obeys orders and follows the commands until the sandbox is closed.
func (s *sandbox) supervise(signals <-chan os.Signal) error {
	s.timers = make(chan func())
	if s.plan.Lasting {
		catchAll()
		signals = nil // no command shares a group with the supervisor
	} else if err := s.exec(s.first); err != nil {
		return err
	}
	orders := make(chan received)
	go s.listen(orders)
	for {
		select {
		case sig := <-signals:
			s.latest.groupSignal(sig.(syscall.Signal))
		case order := <-orders:
			s.obey(order)
		case due := <-s.timers:
			due()
		case <-s.childChanged:
			s.reap()
		}
		if s.closing && !s.anyRunning() {
			s.close(s.endRest(toFinish, toCleanUp))
		}
	}
}

// after has the main goroutine call f later.
func (s *sandbox) after(delay time.Duration, f func()) *time.Timer {
	return time.AfterFunc(delay, func() { s.timers <- f })
}

// listen passes on orders, and ends the sandbox when the supervisor has gone.
func (s *sandbox) listen(orders chan<- received) {
	for {
		order, err := s.receive()
		if err != nil {
			s.abort()
		}
		orders <- order
	}
}

func (s *sandbox) obey(order received) {
	c := s.commands[order.Command]
	switch {
	case order.Exec != nil && s.plan.Lasting:
		if err := s.exec(order); err != nil {
			s.send(protocol.Event{Command: order.Command, Failed: failure(err)})
		}
	case order.Close != nil && order.Close.Now:
		s.close(s.endRest(0, toShutDown))
	case order.Close != nil:
		s.closing = true
	case order.Signal != 0 && c != nil:
		c.signal(order.Signal)
	case order.Continue != nil && c != nil && !c.ended:
		c.resumeJob(order.Continue.Foreground)
	case order.Publish:
		go func() {
			if s.publishAll != nil {
				s.publishAll()
			}
			s.send(protocol.Event{Done: &protocol.Done{}})
		}()
	case order.Stopped || order.Freeze || order.Thaw:
		s.send(protocol.Event{Done: &protocol.Done{Failed: failure(s.answer(order.Order, c))}})
	}
}

func (s *sandbox) answer(order protocol.Order, c *command) (err error) {
	switch {
	case order.Stopped && (c == nil || !c.isStopped()):
		err = errors.New("the command is not stopped")
	case order.Freeze && s.frozen == nil:
		s.frozen, err = freeze()
	case order.Thaw && s.frozen != nil:
		err, s.frozen = s.frozen.thaw(), nil
	}
	return err
}

func (s *sandbox) anyRunning() bool {
	for _, c := range s.commands {
		if !c.reported {
			return true
		}
	}
	return false
}

// reap collects the children that have changed, and reports whether any is left.
func (s *sandbox) reap() (anyLeft bool) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL|unix.WUNTRACED|unix.WNOHANG, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if pid <= 0 {
			s.review(err == nil)
			return err == nil
		}
		for _, c := range s.commands {
			if c.pid == pid && !c.ended {
				c.changed(status)
			}
		}
	}
}

// How long the processes that are left get.
const (
	toFinish   = 100 * time.Millisecond // by themselves, like the tee in `make > >(tee log)`
	toCleanUp  = 400 * time.Millisecond // after SIGTERM
	toShutDown = 3 * time.Second        // likewise, for a session's servers
)

// endRest ends every process, and returns the names of those that it had to signal.
func (s *sandbox) endRest(unasked, asked time.Duration) []string {
	if s.allEnded(unasked) {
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
	for patience := asked; !s.allEnded(patience); patience = toFinish {
		signalAll(unix.SIGKILL)
	}
	slices.Sort(names)
	return names
}

func (s *sandbox) allEnded(patience time.Duration) bool {
	for timeout := time.After(patience); s.reap(); {
		select {
		case <-s.childChanged:
		case <-timeout:
			return false
		}
	}
	return true
}

func (s *sandbox) close(leftover []string) {
	runAll(s.finish)
	s.send(protocol.Event{Closed: &protocol.Closed{Leftover: leftover}})
	unix.Exit(0)
}

func runAll(steps []func()) {
	for _, step := range steps {
		step()
	}
}

// signalAll reaches every other process of the sandbox, and reports whether any
// may still be running.
func signalAll(sig syscall.Signal) (found bool) {
	if isPID1() {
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
