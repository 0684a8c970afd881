//go:build linux

package pid1

import (
	"sync"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/linux/protocol"
)

// A flood of denials is sent in full at first and as a trickle after that.
const (
	burst      = 1024
	trickle    = 100 * time.Millisecond
	maxNotices = 16
)

// reports bounds what one command sends out of the sandbox. Minor denials have
// their own allowance, so that they cannot crowd out the others.
type reports struct {
	mu           sync.Mutex
	minor, major allowance
	noticed      map[string]bool
}

type allowance struct {
	recent map[report.Key]int
	sent   int
	last   time.Time
}

func (a *allowance) take(d report.Denial, times int) bool {
	flooding := a.sent >= burst && time.Since(a.last) < trickle
	if a.recent[d.Key()] >= times || flooding {
		return false
	}
	if a.sent%burst == 0 {
		a.recent = map[report.Key]int{}
	}
	a.recent[d.Key()]++
	a.sent, a.last = a.sent+1, time.Now()
	return true
}

// deny reports a denial to the command of the thread that met it.
func (s *sandbox) deny(tid int, d report.Denial) {
	c := s.commandOf(tid)
	class, times := &c.reports.major, 1
	if d.Minor {
		class = &c.reports.minor
	}
	if d.Kind != report.KindRead && d.Kind != report.KindWrite {
		times = 100 // the user is told how often a connection was tried
	}
	c.reports.mu.Lock()
	fresh := class.take(d, times)
	c.reports.mu.Unlock()
	if fresh {
		c.send(protocol.Event{Denial: &d})
	}
}

// notice tells a thread's command something, once.
func (s *sandbox) notice(tid int, text string) {
	c := s.commandOf(tid)
	c.reports.mu.Lock()
	fresh := !c.reports.noticed[text] && len(c.reports.noticed) < maxNotices
	if fresh {
		if c.reports.noticed == nil {
			c.reports.noticed = map[string]bool{}
		}
		c.reports.noticed[text] = true
	}
	c.reports.mu.Unlock()
	if fresh {
		c.send(protocol.Event{Notice: text})
	}
}
