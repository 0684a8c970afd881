package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/terminal"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// memory stores what outlasts a run: the log, and "always" answers. A failure
// to store does not end the command, and is reported once.
type memory struct {
	dirs project.Dirs
	log  *state.Log

	mu  sync.Mutex
	err error
}

func newMemory(s project.Dirs) memory { return memory{dirs: s, log: state.NewLog(s)} }

func (m *memory) keep(what string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil && m.err == nil {
		m.err = fmt.Errorf("could not %s: %w", what, err)
	}
}

func (m *memory) failure() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

func (m *memory) denied(d report.Denial) { m.keep("write the log", m.log.Denied(d)) }

func (m *memory) approved(q Question, always bool) {
	if q.Request != "" {
		m.keep("write the log", m.log.Approved(report.KindRequest, q.Request, false))
		return
	}
	// The proxy takes a yes for a name on every port, and later runs should too.
	target := q.Target
	if _, isAddress := target.Addr(); always && !isAddress {
		target.Port = 0
	}
	if always {
		m.keep("remember "+target.String(), state.AllowHost(m.dirs, target.String()))
	}
	m.keep("write the log", m.log.Approved(report.KindConnect, target.String(), always))
}

// maxOffered keeps a project from scrolling a grant off the screen behind
// harmless ones. Beyond it the notice points to `deadbolt trust`.
const maxOffered = 20

// offerTrust asks once whether the project's settings may loosen the sandbox.
func offerTrust(loaded *settings.Result) (*settings.Result, error) {
	if !loaded.ShouldAsk() {
		return loaded, nil
	}
	list := settings.List(loaded.Untrusted())
	if strings.Count(list, "\n") > maxOffered || len(list) > maxOffered*120 {
		return loaded, nil
	}
	question := "deadbolt: this project's settings ask for:\n" + list + "Trust them? y = yes, anything else runs without them: "
	t := terminal.Open()
	defer t.Close()
	line, err := t.Ask(context.Background(), nil, question)
	switch {
	case errors.Is(err, terminal.ErrNobody):
		return loaded, nil
	case err != nil:
	case line == "y" || line == "yes":
		err = loaded.Trust()
	default:
		err = loaded.Decline()
	}
	if err != nil {
		return nil, err
	}
	return loaded.Reload()
}
