package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/posix"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// history is one command's entry in the project's history.
type history struct {
	recording atomic.Pointer[changes.Recording]
	releases  atomic.Int32

	mu       sync.Mutex
	settling bool
	last     []string // the notices that came meanwhile
}

// attach has the engine begin the entry when it starts the spec's command.
func (h *history) attach(spec *engine.Spec, c Command) {
	if spec.Policy.SRT {
		return // srt's settings could not switch it off
	}
	dirs, p, atOnce := spec.Dirs, spec.Policy, spec.Notice
	notice := func(line string) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.settling {
			h.last = append(h.last, line)
		} else {
			atOnce(line)
		}
	}
	spec.Journal = func(guarded bool) *os.File {
		h.discard() // the engine is trying again
		r := changes.Begin(dirs, p, changes.Command{Text: storedText(c, dirs, p), Agent: c.Agent, Guarded: guarded, Notice: notice})
		h.recording.Store(r)
		return r.Journal()
	}
}

// discard drops the entry of a command that did not start.
func (h *history) discard() { h.recording.Swap(nil).Discard() }

func (h *history) denied(d report.Denial) { h.recording.Load().Denied(d.Minor) }

// ended takes the result of the command's own process, and returns the lines that the output is to end with.
func (h *history) ended(exit engine.Exit, err error) []string {
	h.setSettling(true)
	if err != nil {
		exit = engine.Exit{Code: posix.StatusFailed}
	}
	daemons := h.releases.Load() == 0
	h.recording.Load().Settle(exit, daemons)
	h.release()
	h.setSettling(false)
	return h.last
}

// release is called twice, in either order: when the command's result has been noted, and
// when none of its processes is left. The second call closes the entry.
func (h *history) release() {
	if h.releases.Add(1) == 2 {
		h.recording.Load().Close()
	}
}

func (h *history) setSettling(on bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.settling = on
}

// storedText returns the command as its author would type it, without secrets.
func storedText(c Command, s project.Dirs, p *policy.Policy) string {
	text, args := c.Text, c.Args
	isScript := len(args) == 4 && args[1] == "-c" && args[2] == "--" && strings.HasSuffix(filepath.Base(args[0]), "sh")
	switch {
	case text != "":
	case isScript:
		text = args[3]
	default:
		words := make([]string, len(args))
		for i, arg := range args {
			words[i] = report.Quote(arg)
		}
		text = strings.Join(words, " ")
	}
	s.Env = slices.Concat(s.Env, c.Env)
	var secrets []string
	for _, masked := range p.Credentials.Variables {
		secrets = append(secrets, s.Getenv(masked.Name))
	}
	for _, withheld := range p.Env.Withhold {
		secrets = append(secrets, s.Getenv(withheld.Value))
	}
	return state.RedactCommand(text, s.Env, secrets)
}
