package sandbox

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/hint"
)

// explainExit adds what the engine could not report as it happened.
func (r *Run) explainExit(exit engine.Exit, failed bool) {
	if n := len(exit.Leftover); n > 0 {
		const most = 5
		names := slices.Compact(slices.Clone(exit.Leftover))
		text := "stopped " + report.Count(n, "background process", "background processes") + " when the command ended: " + strings.Join(names[:min(len(names), most)], ", ")
		if r.command.In == nil && !r.session.Policy.SRT {
			text += "; to keep them, add --session NAME"
		}
		r.report.Notice(text)
	}
	r.inspectGit()
	r.explainGit(failed)
	replaced := func(path string) bool {
		_, ok := r.spec.Replace[path]
		return ok
	}
	for _, d := range r.hints.Explain(r.enforced, failed, replaced) {
		r.report.AddOnce(d)
	}
	if failed {
		explainPlatform(r, exit, hint.Words(r.command.written()))
	}
}

// hintsFor returns what finds the remedies for a command's denials.
func (s *Project) hintsFor(c Command) *hint.Command {
	h := &hint.Command{Dirs: s.Dirs, Args: c.written(), Dir: s.Dirs.Project, Env: c.Env, Policy: s.Policy}
	if dir, err := filepath.Abs(c.Dir); err == nil && c.Dir != "" {
		h.Dir = fspath.Real(dir)
	}
	if h.Env == nil {
		h.Env = s.Dirs.Env
	}
	h.Mounts = sync.OnceValue(func() bool {
		info, err := s.Describe()
		return err == nil && info.Abilities.ReplacesFiles
	})
	return h
}
