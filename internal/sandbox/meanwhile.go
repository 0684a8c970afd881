//go:build linux || darwin

package sandbox

import (
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/unseen"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/toolenv"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox/engine"
)

// keepToolsWorking makes the changes to the project that last only while the command
// runs: git passes over hidden files, and pnpm accepts the private store. The result
// takes them back.
func (r *Run) keepToolsWorking() (end func()) {
	// An agent's own process would keep the marks in the user's index all day.
	if isAgent := r.session.options.Agent.Socket != ""; isAgent {
		return func() {}
	}
	tell := func(err error) {
		if err != nil {
			r.report.Notice(report.Escape(err.Error()))
		}
	}
	var ends []func() // of each attempt to start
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
		tell(err)
		dirs.Env = engine.MergeEnv(env, added)
		ends = append(ends, func() { tell(m.Release()) }, toolenv.SwitchPnpmStore(dirs, final, r.forTools()))
		settings, files := unseen.Settings(dirs, final, repositories)
		return slices.Concat(added, settings), shown, toolenv.Install(dirs, files)
	}
	return func() {
		for _, end := range slices.Backward(ends) {
			end()
		}
	}
}
