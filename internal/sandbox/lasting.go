package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/proxy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// Place is a session, in this process or another: what one command starts there,
// the next can use.
type Place interface {
	// Exec is called by Project.Start, for a command that is not Interactive.
	Exec(context.Context, *Project, Command) (Process, error)
}

// Lasting is a Place whose owner is this process. It serves one project, and starts
// nothing before its first command.
type Lasting struct {
	// Changed, unless nil, is called when a command has returned or its last process
	// has ended. It is set before the first command.
	Changed func()

	names   proxy.Names // a daemon may hand an address that it has looked up to another command
	keyring keyring
	backlog backlog
	holder  holder
	memos   memos
	tidying sync.WaitGroup

	mu      sync.Mutex
	project string
	engine  engine.Sandbox // nil until a command needs it
	lastID  uint64
	members map[uint64]*member // the commands of which a process is left
	recheck *time.Timer
	closed  bool
}

// NewLasting returns a session with no process in it.
func NewLasting() *Lasting { return &Lasting{memos: newMemos(), members: map[uint64]*member{}} }

// ErrClosed is the error for a command that comes after Close.
var ErrClosed = errors.New("the session has ended")

// Exec implements Place.
func (l *Lasting) Exec(ctx context.Context, s *Project, c Command) (Process, error) {
	if err := s.options.Flags.CheckRereadable(s.Dirs); err != nil {
		return nil, err
	}
	box, id, err := l.admit(s)
	if err != nil {
		return nil, err
	}
	m := l.newMember(s, c, id)
	l.bringUpToDate(box, s, m.report.Notice)
	if err := m.start(ctx, box); err != nil {
		l.tidying.Done()
		return nil, err
	}
	l.mu.Lock()
	l.members[id] = m
	l.scheduleRecheck(recheckEvery)
	l.mu.Unlock()
	go func() {
		<-m.process.Gone()
		m.leave()
	}()
	return m, nil
}

// admit numbers a command, which Close then waits for.
func (l *Lasting) admit(s *Project) (box engine.Sandbox, id uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return nil, 0, ErrClosed
	case l.project != "" && l.project != s.Dirs.Project:
		return nil, 0, fmt.Errorf("the session belongs to the project %s, not to %s", l.project, s.Dirs.Project)
	case l.engine == nil:
		// A query does not say whose it is, so every name gets its address, and the
		// command's own proxy judges the connection.
		resolver, err := proxy.New(proxy.Config{Names: &l.names, Network: policy.Network{Allow: []policy.HostRule{{Pattern: "*"}}}})
		if err != nil {
			return nil, 0, err
		}
		l.engine = openEngine(func(conn net.PacketConn) { resolver.ServeDNS(conn) })
	}
	l.project = s.Dirs.Project
	l.lastID++
	l.tidying.Add(1)
	return l.engine, l.lastID, nil
}

func (l *Lasting) remove(m *member) {
	l.mu.Lock()
	delete(l.members, m.spec.ID)
	l.mu.Unlock()
	l.changed()
	l.tidying.Done()
}

func (l *Lasting) changed() {
	if l.Changed != nil {
		l.Changed()
	}
}

// live returns the engine, and the commands that have a process, oldest first.
func (l *Lasting) live() (box engine.Sandbox, members []*member) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(l.members)) {
		members = append(members, l.members[id])
	}
	return l.engine, members
}

// Running is a process in a session.
type Running struct {
	engine.Running
	CommandLine string // without secrets
	Published   bool   // the host can reach its ports
	Text        string // of the command that started it
	Background  bool   // that command has returned
}

// Processes lists what is running, parents first.
func (l *Lasting) Processes() (all []Running) {
	box, members := l.live()
	if len(members) == 0 || box == nil {
		return nil
	}
	for _, p := range box.Processes() {
		if i := slices.IndexFunc(members, func(m *member) bool { return m.spec.ID == p.Command }); i >= 0 {
			m := members[i]
			line := storedText(Command{Text: strings.Join(p.Args, " ") + " ", Env: m.command.Env}, m.session.Dirs, m.session.Policy)
			all = append(all, Running{p, strings.TrimSpace(line), !p.OwnLoopback || m.hosts.publishes(), m.spec.Text, m.returned()})
		}
	}
	return all
}

// Busy reports whether any process is left, and gives the texts of the commands that
// have returned and left one.
func (l *Lasting) Busy() (busy bool, background []string) {
	_, members := l.live()
	for _, m := range members {
		if m.returned() {
			background = append(background, m.spec.Text)
		}
	}
	return len(members) > 0, background
}

// Tell has the next command to return pass on a line.
func (l *Lasting) Tell(line string) { l.backlog.tell(line) }

// Stop ends every process. A later command gets a new sandbox.
func (l *Lasting) Stop() {
	_, members := l.live()
	for _, m := range members {
		if !m.returned() {
			m.report.Notice("the session has been stopped, and this command with it")
		}
	}
	l.mu.Lock()
	box := l.engine
	l.engine = nil
	l.mu.Unlock()
	if box != nil {
		box.Close()
	}
}

// Close ends every process for good, and returns when the host has been tidied.
func (l *Lasting) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.Stop()
	l.tidying.Wait()
	l.keyring.close()
}
