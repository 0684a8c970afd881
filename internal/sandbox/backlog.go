package sandbox

import (
	"slices"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// backlog holds what background processes have met since a command last returned.
// The next one to return passes it on. Denials are logged at once.
type backlog struct {
	mu      sync.Mutex
	lines   []string // about the session as a whole
	sources []*source
}

// source is the backlog of what one command has left running.
type source struct {
	id      uint64
	text    string
	denials []report.Denial
	notices []string
}

const (
	mostSources = 20
	mostEach    = 100 // denials, and notices
)

func (b *backlog) sourceFor(m *member) *source {
	if i := slices.IndexFunc(b.sources, func(s *source) bool { return s.id == m.id }); i >= 0 {
		return b.sources[i]
	}
	s := &source{id: m.id, text: m.spec.Text}
	b.sources = append(b.sources[max(0, len(b.sources)+1-mostSources):], s)
	return s
}

func (b *backlog) deny(m *member, d report.Denial) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.sourceFor(m)
	known := slices.ContainsFunc(s.denials, func(other report.Denial) bool { return other.Key() == d.Key() })
	full := len(s.denials) >= mostEach || d.Minor && len(s.denials) >= mostEach/2
	if !known && !full {
		s.denials = append(s.denials, d)
		m.memory.denied(d)
	}
}

func (b *backlog) notice(m *member, line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.sourceFor(m)
	s.notices = addLine(s.notices, line)
}

func (b *backlog) tell(line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lines = addLine(b.lines, line)
}

func addLine(lines []string, line string) []string {
	if len(lines) >= mostEach || slices.Contains(lines, line) {
		return lines
	}
	return append(lines, line)
}

// deliverLines passes on what is about the session as a whole.
func (b *backlog) deliverLines(to *report.Collector) {
	b.mu.Lock()
	lines := b.lines
	b.lines = nil
	b.mu.Unlock()
	for _, line := range lines {
		to.Notice(line)
	}
}

// deliver passes the rest on to a command. Minor denials are printed only if they
// may be why it failed.
func (b *backlog) deliver(to Command, failed bool) {
	if to.Explain == nil && to.OnDenial == nil {
		return
	}
	b.mu.Lock()
	sources := b.sources
	b.sources = nil
	b.mu.Unlock()
	for _, s := range sources {
		out := report.Collector{Out: to.Explain, Each: to.OnDenial}
		anyMajor := slices.ContainsFunc(s.denials, func(d report.Denial) bool { return !d.Minor })
		if failed || anyMajor || len(s.notices) > 0 {
			out.Notice("from what " + engine.Quoted([]string{s.text}) + " left running:")
		}
		for _, line := range s.notices {
			out.Notice(line)
		}
		for _, d := range s.denials {
			out.Add(d)
		}
		out.Finish(failed)
	}
}
