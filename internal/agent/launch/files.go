package launch

import (
	"context"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/agent/launch/client"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
	"github.com/deadbolt-sandbox/deadbolt/internal/session/remote"
)

// Files answers for the absolute paths of one call of a file tool.
type Files struct {
	launch  *Launch
	session *sandbox.Project
	rules   *policy.Judge
}

// Files returns what answers by the settings of s.
func (l *Launch) Files(s *sandbox.Project) Files { return Files{l, s, s.Judge(policy.Guarded())} }

func (f Files) judge(use Use, path string) Verdict {
	switch use {
	case Reads, Greps:
		return f.Read(path)
	case Searches:
		return f.Search(path)
	default:
		return f.Write(path)
	}
}

func off(s *sandbox.Project) bool { return s.Policy.Commands.Mode.Value == policy.ModeOff }

// blocked words a denial as a command's would be, and logs a refusal.
func blocked(s *sandbox.Project, action Action, d report.Denial) Verdict {
	v := Verdict{Action: action, Reason: strings.TrimSpace(strings.TrimPrefix(d.Text(), "deadbolt: "))}
	if action != Deny {
		return v
	}
	if err := state.NewLog(s.Dirs).Denied(d); err != nil {
		v.Reason += "\n  could not write the log: " + err.Error()
	}
	return v
}

// Read refuses what a command could not read.
func (f Files) Read(path string) Verdict {
	switch a := f.rules.Read(path); {
	case off(f.session):
	case !a.Intended.Allowed():
		return blocked(f.session, Deny, report.ForPath(report.KindRead, a.Path, f.session.Dirs.Home, a.Intended))
	case a.Replaced != nil:
		return Verdict{Action: Deny, Reason: report.Escape(a.Path) + " holds a secret: a shell command can show the rest of it"}
	case showsProcess(path) || showsProcess(a.Path):
		return Verdict{Action: Deny, Reason: report.Escape(path) + " shows a process outside the sandbox: use a shell command"}
	}
	return Verdict{}
}

// showsProcess reports whether path could give away a process's environment,
// memory or open files, such as the agent's own key.
func showsProcess(path string) bool {
	rest, ok := strings.CutPrefix(path, "/proc/")
	name, _, _ := strings.Cut(rest, "/")
	isProcess := name == "self" || name == "thread-self" || strings.Trim(name, "0123456789") == ""
	return ok && isProcess || policy.Within(path, "/dev/fd")
}

// Search refuses a folder below which anything is hidden, since the agent's search
// would not leave that out.
func (f Files) Search(root string) Verdict {
	if v := f.Read(root); v.Action != Pass || off(f.session) {
		return v
	}
	const instead = ": search a narrower folder, or use rg or grep in a shell command, which leaves that out"
	const maxNames = 500_000
	var v Verdict
	names := 0
	_ = filepath.WalkDir(fspath.Real(root), func(path string, entry fs.DirEntry, err error) error { // it returns no error
		switch names++; {
		case names > maxNames:
			v = Verdict{Action: Deny, Reason: report.Escape(root) + " is too large to check for hidden files" + instead}
		case err != nil: // the agent cannot read it either
			return nil
		case f.hides(path):
			v = Verdict{Action: Deny, Reason: "this search would reach a hidden file" + instead}
		case entry.IsDir() && !f.mayHideBelow(path):
			return fs.SkipDir
		default:
			return nil
		}
		return fs.SkipAll
	})
	return v
}

func (f Files) hides(path string) bool {
	replaced := slices.ContainsFunc(f.rules.Policy().Replaced, func(r policy.PathRule) bool { return r.Base == path })
	return replaced || showsProcess(path) || !f.rules.Matcher.Read(path).Allowed()
}

// mayHideBelow spares the walk of a folder that no rule reaches into.
func (f Files) mayHideBelow(dir string) bool {
	reaches := func(r policy.PathRule) bool {
		return policy.Within(r.Base, dir) || r.Glob != "" && policy.Within(dir, r.Base)
	}
	p := f.rules.Policy()
	return policy.Within("/proc", dir) || slices.ContainsFunc(p.Files.DenyRead, reaches) || slices.ContainsFunc(p.Replaced, reaches)
}

// Write asks about what a command could not change, and refuses deadbolt's state.
func (f Files) Write(path string) Verdict {
	a := f.rules.Write(path)
	v := a.Intended
	unbounded := off(f.session) && v.Cause == policy.CauseOutside
	if v.Allowed() || unbounded || f.isNote(a.Path) {
		return Verdict{}
	}
	action := Ask
	if v.Cause == policy.CauseHidden && v.Rule.Role == policy.RoleOwn {
		action = Deny
	}
	verdict := blocked(f.session, action, report.ForPath(report.KindWrite, a.Path, f.session.Dirs.Home, v))
	verdict.Cause = v.Cause
	return verdict
}

// isNote reports whether path is a plan or memory, which the model keeps in the
// agent's otherwise protected folder and nothing runs.
func (f Files) isNote(path string) bool {
	within := func(dir string) bool { return policy.Within(path, fspath.Real(dir)) }
	return filepath.Ext(path) == ".md" && slices.ContainsFunc(f.launch.Notes, within)
}

// ConfineSearch puts an rg on the agent's PATH that runs in the session, where the
// kernel keeps hidden files from it. builtin is the command line of the agent's own
// ripgrep, if it has one. It reports whether there was one to run.
func (l *Launch) ConfineSearch(builtin ...string) bool {
	ripgrep := builtin
	if len(ripgrep) == 0 {
		path, err := exec.LookPath("rg")
		if err != nil || !filepath.IsAbs(path) {
			return false
		}
		ripgrep = []string{path}
	}
	l.Shim("rg", l.Handle(client.Search, func(ctx context.Context, r remote.Request) (remote.Process, error) {
		args := slices.Concat(ripgrep, r.Args)
		s, err := l.Load()
		if err != nil {
			return nil, err
		}
		if off(s) || !l.engineWorks {
			return nil, Become(l.HelperEnv(r.Env), args...)
		}
		return l.Start(ctx, s, r, sandbox.Command{Args: args, Text: "rg"})
	}))
	return true
}

// SearchIsConfined reports whether an agent with this environment finds that rg.
func (l *Launch) SearchIsConfined(env Env) bool {
	return l.engineWorks && strings.HasPrefix(env.Get("PATH"), l.Path(shimFolder)+":") &&
		l.handlers[client.Link(l.Agent.Name, client.Search)] != nil
}
