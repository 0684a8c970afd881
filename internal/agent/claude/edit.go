package claude

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// judgeEdit decides about one of Claude Code's own file tools. They run outside
// the sandbox, and in most of its modes unasked, so they would otherwise be a
// quiet way around every protected name.
func (r run) judgeEdit(e event) (specific, error) {
	file, fileErr := member[string](e.Input, "file_path")
	notebook, notebookErr := member[string](e.Input, "notebook_path")
	if err := errors.Join(fileErr, notebookErr); err != nil {
		return specific{}, fmt.Errorf("the input of %s: %w", e.Tool, err)
	}
	s, err := r.load()
	if err != nil {
		return specific{}, err
	}
	path := strings.TrimSpace(cmp.Or(file, notebook))
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(s.Site.Home, rest)
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(e.Dir, path)
	}
	answer := s.Judge(policy.Guarded()).Write(filepath.Clean(path))
	path, v := answer.Path, answer.Intended
	switch {
	case v.Allowed() || v.Cause == policy.CauseOutside || r.isClientNote(path):
		return specific{}, nil
	case v.Cause == policy.CauseHidden && v.Rule.Role == policy.RoleOwn:
		return refuse(report.Escape(path) + " belongs to deadbolt (" + v.Rule.Source.Key + "): use deadbolt's own commands"), nil
	}
	d := report.ForPath(report.KindWrite, path, s.Site.Home, v)
	return specific{Decision: "ask", Reason: "deadbolt: " + e.Tool + " works outside the sandbox, and commands may not change " +
		report.Escape(path) + ": " + report.Escape(d.Rule)}, nil
}

// isClientNote reports whether path is a plan or memory, which the model keeps
// in the otherwise protected configuration folder and nothing runs.
func (r run) isClientNote(path string) bool {
	config := fspath.Real(r.Config)
	for _, dir := range []string{"plans", "projects", "agent-memory"} {
		if policy.Within(path, filepath.Join(config, dir)) && filepath.Ext(path) == ".md" {
			return true
		}
	}
	return false
}
