package sandbox

import (
	"cmp"
	"context"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// member is a command in a session. It returns when its own process ends, and its
// proxy and its record of changes last for as long as any process that it started.
type member struct {
	*Run
	in      *Lasting
	id      uint64
	outputs outputs
	courier courier
	leave   func()                  // tidies up, once no process is left
	latest  atomic.Pointer[Project] // the settings that it has last followed

	present  context.Context // ends when the command's own process has
	withdraw context.CancelFunc
	awaited  context.Context // ends when the caller no longer waits for its output
	hurry    context.CancelFunc
	unwatch  func() bool

	signalled atomic.Uint64 // a bit for each signal that has been passed on
}

func (l *Lasting) newMember(s *Project, c Command, id uint64) *member {
	m := &member{in: l, id: id}
	m.present, m.withdraw = context.WithCancel(context.Background())
	m.awaited, m.hurry = context.WithCancel(context.Background())
	m.leave = sync.OnceFunc(func() {
		m.close()
		l.remove(m)
	})
	if c.Explain != nil {
		c.Explain = courierWriter{&m.courier, terminal.Survivable(c.Explain)}
	}
	if each := c.OnDenial; each != nil {
		c.OnDenial = func(d report.Denial) { m.courier.send(func() { each(d) }) }
	}
	if ask := c.Ask; ask != nil {
		c.Ask = func(ctx context.Context, q Question) Answer {
			if m.returned() {
				return Refuse
			}
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(m.present, cancel)()
			return ask(ctx, q)
		}
	}
	m.Run = s.newRun(c, &l.keyring, &l.names)
	m.holder, m.memos = &l.holder, l.memos
	m.latest.Store(s)
	m.report.Late = report.Late{
		Denial: func(d report.Denial) { l.backlog.deny(m, d) },
		Notice: func(line string) { l.backlog.notice(m, line) },
	}
	return m
}

func (m *member) returned() bool { return m.present.Err() != nil }

func (m *member) start(ctx context.Context, box engine.Sandbox) error {
	m.unwatch = context.AfterFunc(ctx, func() {
		if <-m.started; m.process != nil {
			_ = m.process.Kill() // fails only if it has ended
		}
		m.hurry()
	})
	err := m.prepare()
	if err == nil {
		m.spec.ID, m.spec.Text = m.id, storedText(m.command, m.session.Dirs, m.session.Policy)
		m.spec.Attributes = m.command.Attributes
		err = m.outputs.attach(&m.spec.Command, m.command.Terminal)
	}
	if err == nil {
		err = m.launch(box.Exec)
	}
	close(m.started)
	m.outputs.started()
	if err != nil {
		m.close()
		m.courier.finish(m.awaited)
		m.unwatch()
		return err
	}
	if t := m.command.Terminal; t != nil {
		go m.tellStops(t.OnStop)
	}
	return nil
}

func (m *member) tellStops(onStop func()) {
	for {
		select {
		case <-m.process.Stops():
			onStop()
		case <-m.present.Done():
			return
		}
	}
}

// Signal sends a signal to the command. SIGKILL also ends what it has left running.
func (m *member) Signal(sig syscall.Signal) error {
	if m.signalled.Or(1 << (sig % 64)); m.returned() && sig != sigContinue {
		m.hurry()
	}
	if sig == sigContinue && m.command.Terminal != nil {
		return m.process.Continue(false)
	}
	return m.Run.Signal(sig)
}

// Wait returns when the command's own process has ended and its output has been
// passed on. It is called once.
func (m *member) Wait() (engine.Exit, error) {
	exit, err := m.process.Wait()
	if m.withdraw(); m.endedByCaller(exit) {
		m.hurry() // it would take a second signal to get past a reader that has stalled
	}
	m.outputs.finish(m.process.Gone(), m.awaited.Done())
	m.unwatch()
	select {
	case <-m.process.Gone():
		m.leave()
	default:
		m.in.changed()
	}
	if m.command.Explain != nil {
		m.in.backlog.deliverLines(&m.report) // which may have had the same line directly
	}
	m.in.backlog.deliver(m.command, m.conclude(exit, err))
	m.courier.finish(m.awaited)
	return exit, err
}

// endedByCaller also knows the status with which a shell tells of a signal. After
// SIGTERM, a command that shuts down in order may exit with any status.
func (m *member) endedByCaller(exit engine.Exit) bool {
	sent := func(sig int) bool { return sig > 0 && sig < 64 && m.signalled.Load()&(1<<sig) != 0 }
	return sent(int(syscall.SIGTERM)) || sent(cmp.Or(int(exit.Signal), exit.Code-128))
}

// Terminal is a pseudo-terminal for a command in a session. What the command writes
// to it goes to the file at the first of its descriptors.
type Terminal struct {
	engine.Terminal

	OnOpen func(master *os.File) // gets a copy of its own, for typing and resizing
	OnStop func()                // the command has been stopped, and waits for SIGCONT
}

// courier makes a command's callbacks in order and apart, so that a caller who has
// stopped reading holds up no other command.
type courier struct {
	mu        sync.Mutex
	delivered chan struct{} // closed after the latest call
	finished  atomic.Bool
}

func (c *courier) send(call func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	previous, delivered := c.delivered, make(chan struct{})
	c.delivered = delivered
	go func() {
		defer close(delivered)
		if previous != nil {
			<-previous
		}
		if !c.finished.Load() {
			call()
		}
	}()
}

// finish waits for the calls, or until ctx ends, and drops any that are left.
func (c *courier) finish(ctx context.Context) {
	defer c.finished.Store(true)
	c.mu.Lock()
	delivered := c.delivered
	c.mu.Unlock()
	if delivered != nil {
		terminal.AwaitReader(delivered, ctx.Done())
	}
}

type courierWriter struct {
	*courier
	to io.Writer
}

func (w courierWriter) Write(p []byte) (int, error) {
	text := string(p)
	w.send(func() { _, _ = io.WriteString(w.to, text) }) // a closed stderr must not disturb the command
	return len(p), nil
}
