//go:build darwin || linux

package macos

import (
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// How long processes get after SIGTERM.
const (
	toCleanUp  = 400 * time.Millisecond // those of a cancelled command
	toShutDown = 3 * time.Second        // a session's servers
)

// generation is one sandbox of a session.
type generation struct {
	keeper *process
	over   chan struct{} // closed when nothing is left of it

	// These belong to the holder of Session.placing.
	policy *policy.Policy
	rules  string // its profile, without what is particular to one sandbox
	origin string
	loaded time.Time // when rules that it is known to enforce were last read

	ordering sync.Mutex
	control  *line // to the keeper

	mu       sync.Mutex
	commands []*command // those that have a process, oldest first
	census   census
	retired  bool // it ends with its last command
	closing  bool
}

// newGeneration returns the first command of a new one.
func (s *Session) newGeneration(spec *engine.Spec, rules string) (*command, error) {
	g := &generation{over: make(chan struct{}), policy: spec.Policy, rules: rules, origin: spec.Origin, loaded: spec.Loaded}
	keeperSpec := *spec
	keeperSpec.Files, keeperSpec.Job = nil, engine.JobDetached
	keeper, err := s.sys.prepare(keeperSpec, g.answerableFor)
	if err != nil {
		return nil, err
	}
	keeper.notice = func(string) {} // each command says for itself if the log is closed
	if g.control, err = launchKeeper(keeper); err != nil {
		keeper.release()
		return nil, err
	}
	c := newCommand(g, spec)
	g.mu.Lock()
	g.keeper, g.commands = keeper, []*command{c}
	g.mu.Unlock()
	s.mu.Lock()
	s.generations = append(s.generations, g)
	s.mu.Unlock()
	go g.follow(s.lose)
	return c, nil
}

func launchKeeper(p *process) (*line, error) {
	control, theirs, err := linePair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if err := p.launch([]*os.File{3: theirs}, request{Args: []string{p.self, keeperArg, "3"}, Dir: "/"}); err != nil {
		control.Close()
		return nil, err
	}
	return control, nil
}

// follow ends the generation when its keeper has gone.
func (g *generation) follow(lose func([]*command)) {
	<-g.keeper.done
	g.mu.Lock()
	expected, commands := g.closing, slices.Clone(g.commands)
	g.closing = true
	g.mu.Unlock()
	if !expected {
		lose(slices.Clone(commands))
		for _, c := range slices.DeleteFunc(slices.Clone(commands), (*command).hasReturned) {
			c.spec.Notice("the session's keeper was killed, and the command ends with it")
		}
	}
	g.control.Close()
	if _, err := g.keeper.Wait(); err != nil {
		for _, c := range commands {
			c.spec.Notice(err.Error())
		}
	}
	for _, c := range commands {
		<-c.gone
	}
	close(g.over)
}

// admit returns nil if the generation is ending.
func (g *generation) admit(spec *engine.Spec) *command {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closing || isClosed(g.keeper.done) {
		return nil
	}
	c := newCommand(g, spec)
	g.commands = append(g.commands, c)
	return c
}

func (g *generation) running() []*command {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.commands)
}

func (g *generation) retire(retired bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.retired = retired
	g.closeIfUnused()
}

// closeIfUnused is called with g.mu held.
func (g *generation) closeIfUnused() {
	if g.retired && len(g.commands) == 0 && !g.closing {
		g.closing = true
		go g.end()
	}
}

// remove takes out a command of which no process has been found.
func (g *generation) remove(c *command) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.commands = slices.DeleteFunc(g.commands, func(other *command) bool { return other == c })
	if len(g.commands) == 0 {
		// One that has forked its way past every count would now have nobody to answer
		// for it, nor to end it when the rules change.
		_, _ = walk(g.workers).kill() // the end of the generation tries again
	}
	g.closeIfUnused()
}

// workers visits all processes but the keeper and the leaders.
func (g *generation) workers(visit func(task)) error {
	return g.keeper.each(func(t task) {
		if t.pid != g.keeper.pid && t.parent != g.keeper.pid {
			visit(t)
		}
	})
}

// end gives the processes some time to shut down, and returns when none is left.
func (g *generation) end() {
	g.mu.Lock()
	g.closing = true
	g.mu.Unlock()
	terminate(g.workers, toShutDown)
	_ = g.keeper.Kill() // follow tries again, and reports it
	<-g.over
}

// terminate sends SIGTERM, and waits for a while for the processes to end.
func terminate(each walk, patience time.Duration) {
	const lookEvery = 10 * time.Millisecond
	left := each.list()
	for _, t := range left {
		_ = syscall.Kill(t.pid, syscall.SIGTERM) // it may just have ended
	}
	for deadline := time.Now().Add(patience); len(left) > 0 && time.Now().Before(deadline); left = each.list() {
		time.Sleep(lookEvery)
	}
}

// list describes the commands' processes, parents first.
func (g *generation) list() (all []engine.Running) {
	sys := g.keeper.sys
	rows, _ := g.count(0) // none, if they cannot be listed
	for _, r := range rows {
		p := engine.Running{Command: r.of.spec.ID, PID: r.pid}
		if p.Args, _ = sys.arguments(r.pid); len(p.Args) == 0 {
			p.Args = []string{r.name}
		}
		for _, s := range sys.sockets(r.pid) {
			if s.listening {
				p.Ports = append(p.Ports, s.local)
			}
		}
		slices.Sort(p.Ports)
		p.Ports = slices.Compact(p.Ports)
		all = append(all, p)
	}
	return all
}
