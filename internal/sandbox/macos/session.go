//go:build darwin || linux

package macos

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/macos/profile"
)

// Session is an engine.Sandbox. Its commands share one keeper for as long as their
// profile stays the same. Each other profile gets a generation of its own, and an
// older one lasts while it has processes.
type Session struct {
	sys system

	placing sync.Mutex // held to choose, make or end a generation
	closed  bool

	mu          sync.Mutex
	generations []*generation // oldest first
	news        []string      // for the next command
}

// Exec implements engine.Sandbox.
func (s *Session) Exec(spec engine.Spec) (engine.Process, error) {
	if len(spec.Args) == 0 {
		return nil, errNoCommand
	}
	if err := s.sys.finalise(&spec); err != nil {
		return nil, err
	}
	c, err := s.place(&spec)
	if err != nil {
		return nil, err
	}
	if err := c.start(); err != nil {
		return nil, err
	}
	return c, nil
}

// place finds or makes the generation for a command.
func (s *Session) place(spec *engine.Spec) (c *command, err error) {
	s.placing.Lock()
	defer s.placing.Unlock()
	if s.closed {
		return nil, errors.New("the session has been stopped")
	}
	s.enforce(spec)
	rules, err := compile(profile.Input{Policy: profile.Adapt(spec.Policy), Tag: "deadbolt", ProxyPort: 1, Self: "/"})
	if err != nil {
		return nil, err
	}
	for _, g := range slices.Backward(s.live()) {
		if c == nil && g.origin == spec.Origin && g.rules == rules {
			c = g.admit(spec)
		}
	}
	if c == nil {
		if c, err = s.newGeneration(spec, rules); err != nil {
			return nil, err
		}
	}
	for _, g := range s.live() {
		g.retire(g != c.in)
	}
	return c, nil
}

// Update implements engine.Sandbox.
func (s *Session) Update(spec engine.Spec) error {
	if err := s.sys.finalise(&spec); err != nil {
		return err
	}
	s.placing.Lock()
	defer s.placing.Unlock()
	s.enforce(&spec)
	return nil
}

// enforce ends the generations that have a right which the spec's rules no longer
// give. A profile cannot be changed once it is in force.
func (s *Session) enforce(spec *engine.Spec) {
	var outdated []*generation
	for _, g := range s.live() {
		if g.origin != spec.Origin || g.loaded.After(spec.Loaded) {
			continue
		}
		g.loaded = spec.Loaded
		why := lostRight(g.policy, spec.Policy)
		if why == "" {
			continue
		}
		outdated = append(outdated, g)
		if running := g.running(); len(running) > 0 {
			text := fmt.Sprintf("%s, so the session stopped what had started earlier: %s, from %s", why, engine.Names(g.list()), texts(running))
			spec.Notice(text)
			for _, c := range slices.DeleteFunc(running, (*command).hasReturned) {
				c.spec.Notice(text)
			}
		}
	}
	endAll(outdated)
	s.mu.Lock()
	news := s.news
	s.news = nil
	s.mu.Unlock()
	for _, line := range news {
		spec.Notice(line)
	}
}

// lostRight names something that the profile for before allows and the one for after
// does not, or returns "".
func lostRight(before, after *policy.Policy) string {
	if after.MacOSClosesRepositories() && !before.MacOSClosesRepositories() {
		return "repositories may no longer be made"
	}
	for _, loss := range policy.Losses(before, after) {
		// Every profile closes a git folder by its name, whenever it is made.
		if closed := !loss.Read && profile.InRepository(before, loss.Path); !loss.FoundOnDisk || !closed {
			return loss.Text
		}
	}
	kept := profile.LocalPorts(after)
	for _, port := range profile.LocalPorts(before) {
		if !slices.Contains(kept, port) {
			return fmt.Sprintf("localhost:%d is no longer allowed", port)
		}
	}
	return ""
}

// live returns the generations that have not ended.
func (s *Session) live() []*generation {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.generations = slices.DeleteFunc(s.generations, func(g *generation) bool { return isClosed(g.over) })
	return slices.Clone(s.generations)
}

// lose notes the background processes that have died with their keeper.
func (s *Session) lose(commands []*command) {
	if commands = slices.DeleteFunc(commands, func(c *command) bool { return !c.hasReturned() }); len(commands) > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.news = append(s.news, "the session was lost (its keeper was killed), and with it what "+texts(commands)+" had left running; this is a new one")
	}
}

// Processes implements engine.Sandbox.
func (s *Session) Processes() (all []engine.Running) {
	for _, g := range s.live() {
		all = append(all, g.list()...)
	}
	return all
}

// Close implements engine.Sandbox.
func (s *Session) Close() {
	s.placing.Lock()
	defer s.placing.Unlock()
	s.closed = true
	endAll(s.live())
}

func endAll(generations []*generation) {
	var ending sync.WaitGroup
	for _, g := range generations {
		ending.Go(g.end)
	}
	ending.Wait()
}

func texts(commands []*command) string {
	var all []string
	for _, c := range commands {
		all = append(all, c.spec.Text)
	}
	return engine.Quoted(all)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
