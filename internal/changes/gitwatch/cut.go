package gitwatch

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Command is one that has ended. Its functions are called only if git may have failed.
type Command struct {
	Dirs   project.Dirs
	Dir    string
	Failed bool
	Number int // in the history, or zero

	Words func() [][]string // the simple commands that it ran, as far as they can be read
	Judge func() *policy.Judge
}

// Finding is a git command that the sandbox has cut short.
type Finding struct {
	Denial report.Denial // its remedy covers every file that git needed; zero if that has been said
	Notice string        // what has become of the repository; may be empty
}

// CutShort reports whether git was kept from finishing, whatever the exit status.
func (w *Watch) CutShort(c Command) (Finding, bool) {
	defer w.close()
	w.mu.Lock()
	defer w.mu.Unlock()
	c.Judge = sync.OnceValue(c.Judge)
	if len(w.stopped) > 0 {
		return w.stoppedByGuard(c), true
	}
	if d, ok := w.stoppedByHidden(c); ok {
		return Finding{Denial: d}, true
	}
	inferred := !w.guarded && w.repo.Top != "" && w.changed(".")
	if suspected := w.refused || inferred || c.Failed && !w.guarded; !suspected {
		return Finding{}, false
	}
	all := operations(c.Words(), c.Dir, c.Dirs.Home)
	if f, ok := c.unmade(all, w.guarded); ok || !inferred || !w.mayHaveCheckedOut(all) {
		return f, ok
	}
	in := inference{Watch: w, git: hostgit.Find(c.Dirs, c.Judge().Matcher), closed: func(file string) bool { return !c.write(file).Allowed() }}
	in.run(all)
	var denials []report.Denial
	for _, file := range in.stale {
		denials = append(denials, report.ForPath(report.KindWrite, file, c.Dirs.Home, c.write(file)))
	}
	if len(denials) == 0 {
		return Finding{}, false
	}
	return c.halfSwitched(denials, in.certain), true
}

// stoppedByHidden finds a hidden file that a failed checkout would have changed. Git
// stops before it writes anything, and blames local changes that the file does not have.
func (w *Watch) stoppedByHidden(c Command) (report.Denial, bool) {
	if !c.Failed || w.repo.Top == "" {
		return report.Denial{}, false
	}
	checkouts := slices.DeleteFunc(operations(c.Words(), c.Dir, c.Dirs.Home), func(o operation) bool { return !o.checksOut() })
	for _, o := range checkouts[:min(len(checkouts), mostOperations)] {
		paths := c.Judge().Matcher
		in := inference{Watch: w, git: hostgit.Find(c.Dirs, paths)}
		for _, name := range in.pending(o) {
			file := w.repo.Top + "/" + name
			if v := paths.Read(file); !v.Allowed() && lstat(file) != nil {
				d := report.ForPath(report.KindRead, file, c.Dirs.Home, v)
				d.Rule += "; git needed to change it"
				d.Minor, d.Remedy = false, report.Advise("run this outside the sandbox, or stop hiding that file")
				return d, true
			}
		}
	}
	return report.Denial{}, false
}

func (w *Watch) stoppedByGuard(c Command) Finding {
	first := w.stopped[0]
	f := c.halfSwitched(w.stopped, w.repo.Top != "" && w.changed("index"))
	if printed := !first.Minor; printed && f.Denial.Remedy.String() == first.Remedy.String() {
		f.Denial = report.Denial{}
	}
	checkouts := slices.DeleteFunc(operations(c.Words(), c.Dir, c.Dirs.Home), func(o operation) bool { return !o.checksOut() })
	if len(checkouts) == 1 && checkouts[0].isOneStep() {
		f.Notice = ""
	}
	return f
}

// write answers for the name itself, since git replaces a link and does not follow it.
func (c Command) write(file string) policy.Verdict {
	if a := c.Judge().Write(file); a.Path == file {
		return a.Verdict
	}
	return c.Judge().Matcher.Write(file)
}

func (c Command) halfSwitched(denials []report.Denial, certain bool) Finding {
	d := denials[0]
	d.Minor, d.InCheckout, d.Remedy = false, false, c.remedy(denials)
	if d.Rule += "; git needed to change it"; len(denials) > 1 {
		d.Rule += " and " + report.Count(len(denials)-1, "other file", "other files")
	}
	state := "is"
	if !certain {
		state = "may be"
	}
	notice := "git was cut short, and the work tree " + state + " half switched. "
	if c.Number == 0 {
		return Finding{d, notice + "Look at git status before you commit"}
	}
	return Finding{d, notice + c.takeBack()}
}

func (c Command) takeBack() string {
	return fmt.Sprintf("Take this command back before you commit or try again: deadbolt undo %d", c.Number)
}

// remedy is one grant for all the files. Git removes a file before it writes it, so
// it needs the folder around one that is not protected by its own name.
func (c Command) remedy(denials []report.Denial) report.Remedy {
	var paths []string
	for _, d := range denials {
		v := c.write(d.Target)
		if v.Cause == policy.CauseOutside {
			top, _ := repo.Checkouts(policy.Parent(d.Target), c.Dirs.Home)
			paths = append(paths, top)
			if v = c.onceGranted(top, d.Target); v.Allowed() {
				continue
			}
		}
		switch own := report.ForPath(report.KindWrite, d.Target, c.Dirs.Home, v).Remedy; {
		case v.Allowed():
			return d.Remedy // only the engine knows why
		case own.IsZero():
			return report.Advise("run this outside the sandbox, since no grant opens " + report.Quote(d.Target))
		case own.Grant == "":
			return own
		case v.Rule != nil && v.Rule.Glob == "":
			paths = append(paths, v.Rule.Base)
		default:
			paths = append(paths, d.Target)
		}
	}
	slices.Sort(paths)
	if paths = slices.Compact(paths); policy.Within(c.Dirs.Home, paths[0]) {
		return report.Advise("run this outside the sandbox, since it needs all of " + report.Quote(paths[0]))
	}
	return report.Allow(report.GrantWrite, paths...)
}

// onceGranted answers for a file below top as if that were writable. It then has the
// same protected names as the project. With the guard, changes to those are held.
func (c Command) onceGranted(top, file string) policy.Verdict {
	v := c.write(c.Dirs.Project + strings.TrimPrefix(file, top))
	held := c.Judge().Policy().Abilities.Repositories == policy.RecognisesByContent
	if held || v.Cause != policy.CauseProtected || !policy.Within(v.Rule.Base, c.Dirs.Project) {
		return policy.Verdict{}
	}
	rule := *v.Rule
	rule.Base = top + strings.TrimPrefix(rule.Base, c.Dirs.Project)
	return policy.Verdict{Cause: v.Cause, Rule: &rule}
}

// unmade finds a repository or a work tree that git could not make.
func (c Command) unmade(all []operation, guarded bool) (f Finding, ok bool) {
	for _, o := range all {
		dir := o.destination(c.Dirs.Home)
		if dir == "" {
			continue
		}
		v := c.write(dir + "/.git")
		upToGuard := guarded && v.Cause != policy.CauseOutside
		if _, made := repo.At(dir); made || v.Allowed() || upToGuard {
			continue
		}
		f.Denial = report.ForPath(report.KindWrite, dir, c.Dirs.Home, v)
		f.Denial.Minor, f.Denial.Rule = false, f.Denial.Rule+"; git needed to make it"
		if !guarded {
			// A grant would not help, since the .git at the top of each is protected.
			f.Denial.Target, f.Denial.Remedy = dir+"/.git", report.Advise("run this outside the sandbox")
		}
		if o.verb == "worktree" && o.has("-b") && c.Number != 0 {
			f.Notice = "git has made the branch, but not its work tree. " + c.takeBack()
		}
		return f, true
	}
	return f, false
}
