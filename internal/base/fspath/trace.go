package fspath

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A larger trace would take as long to check as its function takes to run.
const (
	maxLooks     = 4096
	maxTraceText = 1 << 20
)

// tracing is the one trace that is being made. It also gets what other goroutines
// look at meanwhile, which can only have a result computed again sooner.
var tracing atomic.Pointer[trace]

// trace is what a function saw of the disk.
type trace struct {
	mu      sync.Mutex
	answers map[look]answer // nil once the trace has ended
	asked   []repeat
	checks  []*check // made of asked, when the trace is first used
	text    int      // the bytes in the answers
	broken  bool
}

// look is one question about a path.
type look struct{ question, path string }

// answer is what a look gave.
type answer struct {
	Info
	text string
	err  error // comparable, and without the path
}

// repeat is a look, ready to be made again.
type repeat struct {
	ask     func(path string) answer
	path    string
	witness string // unless empty, the one file or folder whose content decides the answer
	given   answer
}

func beginTrace() (t *trace, ok bool) {
	t = &trace{answers: map[look]answer{}}
	return t, tracing.CompareAndSwap(nil, t)
}

// end reports whether the trace holds all that the function depended on.
func (t *trace) end() (complete bool) {
	tracing.Store(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answers = nil
	return !t.broken
}

// observe is how this package looks at the disk.
func observe(question, path string, ask func(path string) answer) answer {
	return repeat{ask: ask, path: path}.first(question)
}

// observeIn is observe for a look whose answer lies in the content of one file or folder.
func observeIn(witness, question, path string, ask func(path string) answer) answer {
	return repeat{ask: ask, path: path, witness: witness}.first(question)
}

func (r repeat) first(question string) answer {
	r.given = r.ask(r.path)
	if t := tracing.Load(); t != nil {
		t.note(look{question, r.path}, r)
	}
	return r.given
}

func (t *trace) note(l look, r repeat) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.answers == nil || t.broken {
		return
	}
	if earlier, asked := t.answers[l]; asked {
		t.broken = earlier != r.given // the disk has changed under the function
		return
	}
	t.answers[l], t.asked, t.text = r.given, append(t.asked, r), t.text+len(r.given.text)
	t.broken = len(t.asked) > maxLooks || t.text > maxTraceText
}

// stillTrue reports whether each look would give the same again.
func (t *trace) stillTrue() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.asked != nil {
		t.checks, t.asked = group(t.asked), nil
	}
	return !slices.ContainsFunc(t.checks, func(c *check) bool { return !c.holds() })
}

// Observe is for a look that this package does not offer. It returns ask(path), which
// a Memo repeats like the others. question tells it from other looks at that path.
func Observe(question, path string, ask func(path string) string) string {
	return observe(question, path, func(path string) answer { return answer{text: ask(path)} }).text
}

// ObserveNames is Observe for a look that gives names or paths.
func ObserveNames(question, path string, ask func(path string) []string) []string {
	return observe(question, path, func(path string) answer { return namesOf(ask(path), nil) }).names()
}

// Unrepeatable keeps a Memo from using the calling function's result again. It comes
// with each change to the disk, and each read that is not observed.
func Unrepeatable() {
	if t := tracing.Load(); t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.broken = t.broken || t.answers != nil
	}
}
