//go:build linux

package linux

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/placeholder"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/plan"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/spawn"
)

// Session is an engine.Sandbox. Its commands share one init for as long as their
// plan stays the same. Each other plan gets a generation of its own, and an older
// one lasts while it has processes. With the namespaces engine all of them share
// a keeper's process table, loopback and shared memory.
type Session struct {
	serveDNS func(net.PacketConn)
	memos    memos

	noLayers atomic.Bool // the host has refused them

	placing sync.Mutex  // held to choose, make or end a generation
	engine  plan.Engine // the one that has worked
	keeper  *sandbox
	made    int
	closed  bool
	tidying sync.WaitGroup

	mu          sync.Mutex
	generations []*generation // oldest first
	news        []string      // for the next command
}

// generation is one sandbox of a session.
type generation struct {
	*sandbox
	id      int
	rights  policy.Policy  // what its processes may do
	checked *policy.Policy // the latest rules that it is known to keep
	origin  string
	loaded  time.Time // when they were read
	disk    diskState
	held    map[string]bool // the placeholders that are kept for it
}

// Open returns a session, which starts nothing before its first command.
// serveDNS answers name lookups until conn is closed, and returns at once.
func Open(serveDNS func(conn net.PacketConn)) *Session {
	return &Session{serveDNS: serveDNS, memos: newMemos()}
}

// Exec implements engine.Sandbox.
func (s *Session) Exec(spec engine.Spec) (engine.Process, error) {
	var started *process
	spec.Job = engine.JobDetached
	err := s.withEngine(&spec, func(features plan.Features) (err error) {
		var refused bool
		spec := spec
		defer beginJournal(&spec, features)()
		if started, refused, err = s.memos.startFinal(spec, features, s.exec); refused {
			s.noLayers.Store(true)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return started, nil
}

// withEngine is eachEngine, without the tries that have failed before.
func (s *Session) withEngine(spec *engine.Spec, try func(plan.Features) error) error {
	s.placing.Lock()
	known := s.engine
	s.placing.Unlock()
	lasting := func(f plan.Features) error {
		f = featuresFor(spec, f)
		f.Lasting, f.Kept = true, f.Engine == plan.Namespaces
		f.Layers = f.Layers && !s.noLayers.Load()
		return try(f)
	}
	if candidates, _ := engines(spec.Policy.Engine); !slices.Contains(candidates, known) { // eachEngine reports the error
		return eachEngine(spec.Policy, lasting)
	}
	features, err := probe(spec.Policy, known)
	if err != nil {
		return err
	}
	return lasting(features)
}

func (s *Session) exec(spec *engine.Spec, features plan.Features) (*process, error) {
	p, fresh, err := s.place(spec, features)
	if err != nil {
		return nil, err
	}
	if err := p.exec(); err != nil {
		p.in.remove(p)
		return nil, err
	}
	if err := p.awaitStart(); err != nil && fresh && isClosed(p.in.done) {
		return nil, whyNotStarted(spec, features, err)
	} else if err != nil {
		return nil, err
	}
	s.placing.Lock()
	defer s.placing.Unlock()
	s.engine = features.Engine
	return p, nil
}

// place finds or makes the generation for a command.
func (s *Session) place(spec *engine.Spec, features plan.Features) (p *process, fresh bool, err error) {
	s.placing.Lock()
	defer s.placing.Unlock()
	if s.closed {
		return nil, false, errors.New("the session has been stopped")
	}
	held := new(placeholder.Set)
	defer func() { s.keep(held) }()
	planned, disk, err := s.enforce(spec, features, held)
	if err != nil {
		return nil, false, err
	}
	var chosen *generation
	for _, g := range slices.Backward(s.live()) {
		if g.origin == spec.Origin && g.serves(spec, planned, disk) {
			if p = g.add(spec); p != nil {
				chosen = g
				break
			}
		}
	}
	if fresh = p == nil; fresh {
		if chosen, p, err = s.newGeneration(spec, planned, disk); err != nil {
			return nil, false, err
		}
	}
	s.explainDistance(spec, chosen, fresh)
	for _, g := range s.live() {
		g.mu.Lock()
		// Without the guard, placeholders stand in the project for as long as it lasts.
		g.retired = g != chosen || !features.Guard
		g.mu.Unlock()
		g.closeIfUnused()
	}
	return p, fresh, nil
}

// keep holds placeholders until every generation that may have a mount on one has ended.
func (s *Session) keep(held *placeholder.Set) {
	live := s.live()
	if held.Empty() {
		return
	}
	var users sync.WaitGroup
	for _, g := range live {
		if g.needs(held) {
			users.Add(1)
			g.onEnd(users.Done)
		}
	}
	s.tidying.Go(func() {
		users.Wait()
		held.Release()
	})
}

func (s *Session) newGeneration(spec *engine.Spec, planned *plan.Plan, disk diskState) (*generation, *process, error) {
	s.made++
	g := &generation{sandbox: newSandbox(s), id: s.made, rights: *spec.Policy, checked: spec.Policy, origin: spec.Origin, loaded: spec.Loaded, disk: diskState{disk.mounts, listSplit(planned)}, held: map[string]bool{}}
	p := g.add(spec)
	err := g.takeLayers(spec, planned)
	if err == nil && planned.Kept {
		err = s.spawn(g, spec, planned)
	}
	if err == nil {
		err = g.open(spec, planned.Features, func() (*plan.Plan, error) { return planned, nil })
	}
	if err != nil {
		g.remove(p)
		g.abandon()
		return nil, nil, err
	}
	s.mu.Lock()
	s.generations = append(s.generations, g)
	s.mu.Unlock()
	g.listen()
	return g, p, nil
}

// spawn has the keeper make a generation's mounts and start its init.
func (s *Session) spawn(g *generation, spec *engine.Spec, planned *plan.Plan) error {
	if s.keeper == nil || isClosed(s.keeper.done) {
		keeper := newSandbox(s)
		if err := keeper.adopt(spawn.Namespaces, planned.Engine); err != nil {
			return err
		}
		s.keeper = keeper
		_ = keeper.send(protocol.Order{Keep: &protocol.Keep{FirstPID: firstPID()}}) // the next order fails likewise
		keeper.listen()
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(ends[1]), "init")
	defer theirs.Close()
	if err := s.keeper.ask(protocol.Order{Spawn: &protocol.View{ID: g.id, Tree: planned.Tree}}, theirs); err != nil {
		unix.Close(ends[0])
		if len(s.live()) == 0 {
			s.keeper.abandon()
		}
		return whyNotStarted(spec, planned.Features, err)
	}
	g.keeper, g.conn = s.keeper, protocol.Connect(ends[0])
	return nil
}

// live returns the generations that have not ended.
func (s *Session) live() []*generation {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.generations = slices.DeleteFunc(s.generations, func(g *generation) bool { return isClosed(g.done) })
	return slices.Clone(s.generations)
}

// superseded returns the generations whose rules the spec's take the place of.
func (s *Session) superseded(spec *engine.Spec) []*generation {
	older := slices.DeleteFunc(s.live(), func(g *generation) bool { return g.origin != spec.Origin || g.loaded.After(spec.Loaded) })
	for _, g := range older {
		g.loaded = spec.Loaded
	}
	return older
}

// running returns the commands that have a process, oldest first.
func (s *Session) running() (all []*process) {
	for _, g := range s.live() {
		all = append(all, g.running()...)
	}
	slices.SortFunc(all, func(p, q *process) int { return cmp.Compare(p.id(), q.id()) })
	return all
}

// lose notes the background processes that have died with their sandbox.
func (s *Session) lose(commands []*process, why error) {
	commands = slices.DeleteFunc(commands, func(p *process) bool { return !isClosed(p.exited) })
	if len(commands) > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.news = append(s.news, fmt.Sprintf("the session was lost (%v), and with it what %s had left running; this is a new one", why, texts(commands)))
	}
}

// Close implements engine.Sandbox.
func (s *Session) Close() {
	s.placing.Lock()
	defer s.placing.Unlock()
	s.closed = true
	endAll(s.live())
	if s.keeper != nil {
		s.keeper.abandon()
	}
	s.tidying.Wait()
}

// endAll ends generations with all their processes.
func endAll(generations []*generation) {
	for _, g := range generations {
		g.close(true)
	}
	for _, g := range generations {
		select {
		case <-g.done:
		case <-time.After(patience):
			g.root().Kill()
			<-g.done
		}
	}
}
