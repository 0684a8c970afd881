//go:build linux || darwin

package sandbox

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/unseen"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/toolenv"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// keepGitWorking has git pass over the files that the final policy hides. The result
// ends that, and is called when the command has.
func (r *Run) keepGitWorking() (end func()) {
	// An agent's own process would keep the marks in the user's index all day.
	if isAgent := r.session.options.Agent.Socket != ""; isAgent {
		return func() {}
	}
	tell := func(err error) {
		if err != nil {
			r.report.Notice(report.Escape(err.Error()))
		}
	}
	var marks []*unseen.Marks // of each attempt to start
	caches := r.spec.Caches
	r.spec.Caches = func(final *policy.Policy, env []string) ([]string, map[string][]byte, error) {
		added, shown, err := caches(final, env)
		if err != nil {
			return nil, nil, err
		}
		dirs := r.session.Dirs
		dirs.Env = env
		repositories := unseen.Find(dirs, final)
		m, err := unseen.Mark(dirs, final, repositories)
		marks = append(marks, m)
		tell(err)
		settings, files := unseen.Settings(dirs, final, repositories)
		return engine.MergeEnv(added, settings), shown, toolenv.Install(dirs, files)
	}
	return func() {
		for _, m := range marks {
			tell(m.Release())
		}
	}
}
