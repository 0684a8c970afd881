//go:build darwin || linux

package macos

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// The kernel says which processes are in a sandbox, but not which command they come
// from: macOS has no subreaper, and no mark that a process inherits for good. So a
// process is assigned when it is first seen, by the best evidence that is left.
// A mistake gives it no right, since the commands of a generation have the same.

// commandVariable is in the environment of each command in a session.
const commandVariable = "DEADBOLT_COMMAND"

// row is a process, and the command that it belongs to.
type row struct {
	task
	of *command
}

// census is a generation's processes at one time, oldest first.
type census struct {
	taken time.Time
	rows  []row
}

// count returns a census that is no older than maxAge.
func (g *generation) count(maxAge time.Duration) ([]row, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.commands) == 0 {
		return nil, nil
	}
	if maxAge > 0 && time.Since(g.census.taken) < maxAge {
		return g.census.rows, nil
	}
	var tasks []task
	if err := g.workers(func(t task) { tasks = append(tasks, t) }); err != nil {
		return nil, err
	}
	slices.SortFunc(tasks, func(a, b task) int { return cmp.Or(a.started.Compare(b.started), cmp.Compare(a.pid, b.pid)) })
	earlier, present := map[int]row{}, map[int]*command{}
	for _, r := range g.census.rows {
		earlier[r.pid] = r
	}
	rows := make([]row, len(tasks))
	for i, t := range tasks {
		was := earlier[t.pid]
		if !was.started.Equal(t.started) || !slices.Contains(g.commands, was.of) {
			was.of = g.assign(t, present)
		}
		rows[i], present[t.pid] = row{t, was.of}, was.of
	}
	g.census = census{time.Now(), rows}
	return rows, nil
}

// assign is called with g.mu held. older has the commands of the older processes.
func (g *generation) assign(t task, older map[int]*command) *command {
	newest := func(is func(*command) bool) *command {
		for _, c := range slices.Backward(g.commands) {
			if is(c) {
				return c
			}
		}
		return nil
	}
	session, err := unix.Getsid(t.pid)
	if c := cmp.Or(newest(func(c *command) bool { return err == nil && c.leader == session }), older[t.parent], older[session]); c != nil {
		return c
	}
	// A daemon has left its session and lost its parent. Some also overwrite their variables.
	_, env := g.keeper.sys.arguments(t.pid)
	return cmp.Or(
		newest(func(c *command) bool { return slices.Contains(env, c.variable()) }),
		newest(func(c *command) bool { return c.ranAt(t.started) }),
		newest(func(c *command) bool { return c.began.Before(t.started) }),
		g.commands[0],
	)
}

// answerableFor is the generation's answerable. A process that cannot be found has
// most likely come and gone under the newest command that is still running.
func (g *generation) answerableFor(pid int) *engine.Spec {
	commands := g.running()
	if len(commands) == 0 {
		return nil
	}
	for _, maxAge := range [...]time.Duration{lingerPause, 0} {
		if pid == 0 || len(commands) == 1 {
			break
		}
		rows, _ := g.count(maxAge) // then it is not found
		if i := slices.IndexFunc(rows, func(r row) bool { return r.pid == pid }); i >= 0 {
			return rows[i].of.spec
		}
	}
	for _, c := range slices.Backward(commands) {
		if !c.hasReturned() {
			return c.spec
		}
	}
	return commands[len(commands)-1].spec
}
