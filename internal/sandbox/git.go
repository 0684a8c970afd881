package sandbox

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitwatch"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// watchGit is called before the command starts, once its engine is known.
func (r *Run) watchGit(can policy.Abilities) {
	if !r.session.Policy.SRT {
		r.git.Begin(r.spec.Dir, can.Repositories == policy.RecognisesByContent)
	}
}

// inspectGit is called when the command's own process has ended, and again after
// the last that it started.
func (r *Run) inspectGit() {
	for _, line := range r.git.Inspect() {
		r.report.Notice(line)
	}
}

// explainGit says so if the sandbox has kept git from finishing.
func (r *Run) explainGit(failed bool) {
	if r.session.Policy.SRT {
		return
	}
	found, ok := r.git.CutShort(gitwatch.Command{
		Dirs: r.session.Dirs, Dir: r.spec.Dir, Failed: failed, Number: r.history.recording.Load().Number(),
		Words: func() [][]string { return r.hints.Commands(r.enforced) },
		Judge: func() *policy.Judge { return r.session.Judge(r.enforced.Abilities) },
	})
	if ok && found.Denial.Kind != "" {
		r.report.AddRefined(found.Denial)
	}
	if found.Notice != "" {
		r.report.Notice(found.Notice)
	}
}
