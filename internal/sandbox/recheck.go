package sandbox

import (
	"slices"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// A session's processes outlast the rules that they started under. So the settings
// are read again before each command, and from time to time while any process lives.
//
// Flags belong to the command that was given them. Each process is therefore judged
// by the present settings with its own command's flags: by its origin.

const recheckEvery = time.Second

// scheduleRecheck is called with l.mu held.
func (l *Lasting) scheduleRecheck(delay time.Duration) {
	if l.recheck != nil || len(l.members) == 0 {
		return
	}
	l.recheck = time.AfterFunc(delay, func() {
		start := time.Now()
		if box, _ := l.live(); box != nil {
			l.bringUpToDate(box, nil, l.Tell)
		}
		const shareOfProcessor = 50
		l.mu.Lock()
		defer l.mu.Unlock()
		l.recheck = nil
		l.scheduleRecheck(max(recheckEvery, shareOfProcessor*time.Since(start)))
	})
}

// bringUpToDate applies the present rules to what is running. loaded, unless nil, has
// just been read for a command that is about to start, whose Exec does the engine's part.
func (l *Lasting) bringUpToDate(box engine.Sandbox, loaded *Project, notice func(string)) {
	_, members := l.live()
	present := map[string]*Project{}
	if loaded != nil {
		present[loaded.origin] = loaded
	}
	for _, m := range slices.Backward(members) {
		s, known := present[m.session.origin]
		if !known {
			var err error
			// While no command can start, each says why. This fault is m's alone.
			if s, err = l.reload(box, m, notice); err != nil && loaded != nil {
				notice(notApplied(err))
			}
			present[m.session.origin] = s
		}
		if s != nil && s.loaded.After(m.session.loaded) {
			m.follow(s, notice)
		}
	}
}

// reload reads the settings again as they were read for m, and has the engine enforce
// them. A file with a fault, as is usual while the user edits it, counts as it last did.
func (l *Lasting) reload(box engine.Sandbox, m *member, notice func(string)) (*Project, error) {
	options := m.session.options
	s, err := l.memos.load(options)
	if err != nil {
		options.Earlier = m.latest.Load().Settings
		s, err = l.memos.load(options)
	}
	if err != nil {
		return nil, err
	}
	r := s.newRun(Command{Env: m.command.Env}, &l.keyring, &l.names)
	r.holder, r.memos = &l.holder, l.memos
	close(r.started)
	defer r.close()
	if err = r.prepare(); err == nil {
		r.spec.Notice = notice
		err = box.Update(r.spec)
	}
	if err != nil && len(l.Processes()) > 0 {
		notice(notApplied(err))
	}
	return s, nil
}

func notApplied(err error) string {
	return "could not apply the present settings to what is running (" + err.Error() + "); deadbolt stop ends it"
}

// follow gives the command's proxy the hosts of newer settings. Its request rules,
// masked credentials and resources cannot be changed, so for those it is ended.
func (m *member) follow(s *Project, notice func(string)) {
	m.latest.Store(s)
	var why string
	switch was, now := m.session.Policy, s.Policy; {
	case !policy.SameRules(was.Inspect, now.Inspect), !policy.SameRules(was.Credentials, now.Credentials):
		why = "the rules for requests or credentials have changed"
	case was.Resources.AllowsMoreThan(now.Resources):
		why = "sandbox.resources has been lowered"
	case m.hosts.follow(s.Settings):
		m.proxy.Refresh()
	}
	if why == "" || m.process.Kill() != nil {
		return
	}
	text := why + ", so the session stopped what " + engine.Quoted([]string{m.spec.Text}) + " had started"
	if notice(text); !m.returned() {
		m.report.Notice(text)
	}
	<-m.process.Gone()
}
