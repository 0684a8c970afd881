//go:build darwin || linux

package macos

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// calmRounds is how many rounds in a row must find nothing to do. A process
	// that forks and exits during one round is missing from it.
	calmRounds = 3

	settleLimit = 10 * time.Second
)

// members finds the processes of one sandbox.
type members struct {
	sys system
	tag string
}

// each visits a member as soon as it is recognised, which leaves it the least
// time to fork, and its number the least time to be reused.
func (m members) each(visit func(task)) error {
	tasks, err := m.sys.processes()
	for _, t := range tasks {
		if m.sys.inside(t.pid, m.tag) {
			visit(t)
		}
	}
	return err
}

func (m members) kill() ([]string, error) { return walk(m.each).kill() }

// walk visits some processes, as members.each does.
type walk func(visit func(task)) error

// list leaves out those that cannot be found.
func (each walk) list() (tasks []task) {
	_ = each(func(t task) { tasks = append(tasks, t) })
	return tasks
}

// settle sends sig to each member that needs it, until none does, and returns
// those members.
func (each walk) settle(sig syscall.Signal, needs func(task) bool) ([]task, error) {
	var sent []task
	seen := map[int]bool{}
	deadline := time.Now().Add(settleLimit)
	for calm := 0; calm < calmRounds; {
		calm++
		err := each(func(t task) {
			if !needs(t) {
				return
			}
			calm = 0
			_ = syscall.Kill(t.pid, sig) // if it is still there, the next round finds it
			if !seen[t.pid] {
				seen[t.pid] = true
				sent = append(sent, t)
			}
		})
		if err != nil {
			return sent, err
		}
		if calm == 0 && time.Now().After(deadline) {
			return sent, fmt.Errorf("processes in the sandbox were still running after %v", settleLimit)
		}
	}
	return sent, nil
}

// kill ends every member and returns their names.
func (each walk) kill() ([]string, error) {
	killed, err := each.settle(syscall.SIGKILL, func(task) bool { return true })
	var names []string
	for _, t := range killed {
		names = append(names, t.name)
	}
	return names, err
}

// freeze stops every member. thaw resumes those that were running.
func (each walk) freeze() (thaw func() error, err error) {
	frozen, err := each.settle(syscall.SIGSTOP, func(t task) bool { return !t.stopped })
	thaw = func() error {
		var ran error
		var resume []int
		err := each(func(t task) {
			if !t.stopped {
				ran = errors.New("a process in the sandbox ran while it was frozen")
			}
			if slices.ContainsFunc(frozen, func(f task) bool { return f.pid == t.pid }) {
				resume = append(resume, t.pid)
			}
		})
		// Children first, or a shell would find its job stopped.
		slices.Sort(resume)
		for _, pid := range slices.Backward(resume) {
			_ = syscall.Kill(pid, syscall.SIGCONT) // it may have been killed meanwhile
		}
		return errors.Join(err, ran)
	}
	if err != nil {
		return nil, errors.Join(err, thaw())
	}
	return thaw, nil
}

// freezeUnder is freeze, and keeps a flag set for as long as that lasts.
func (each walk) freezeUnder(frozen *atomic.Bool) (func() error, error) {
	frozen.Store(true)
	thaw, err := each.freeze()
	if err != nil {
		frozen.Store(false)
		return nil, err
	}
	return func() error {
		defer frozen.Store(false)
		return thaw()
	}, nil
}
