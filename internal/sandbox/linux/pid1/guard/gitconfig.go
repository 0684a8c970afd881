//go:build linux

package guard

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxHistories bounds the memory for repositories that were not known at the start.
const maxHistories = 32

// configHistory tells the command's changes to a config file from the host's.
type configHistory struct {
	original []byte // as the host last left it
	latest   []byte // as the command last left it
	known    bool
}

func (g *Guard) historyOf(e entry, at place, old []byte) configHistory {
	if history, ok := g.original[e.path]; ok && bytes.Equal(history.latest, old) {
		return history
	}
	return configHistory{original: old, known: at.known}
}

func (g *Guard) vetConfig(e entry, at place, old, next []byte) (report.Denial, bool) {
	history := g.historyOf(e, at, old)
	dir := policy.Parent(e.path)
	refusal := gitrules.Change{
		Old: old, New: next, Original: history.original, Overlay: at.part == gitrules.Overlay,
		Inherited:   []byte(g.config.Files.Git.Inherited),
		MayContact:  func(d gitrules.Destination) bool { return g.mayPush(dir, d) },
		MayCheckOut: func(worktree string) bool { return g.mayCheckOut(dir, worktree) },
	}.Check()
	if refusal == nil {
		history.latest = next
		g.remember(e.path, history)
		if len(gitrules.LocalPaths(dir, next)) == 0 {
			return report.Denial{}, false
		}
		return g.track(reference{file: e.path})
	}
	d := g.gitDenial(e.path, refusal.String())
	d.Remedy = report.Advise("make that change outside the sandbox")
	if host, err := policy.ParseHost(refusal.Destination.Host); err == nil {
		d.Remedy = report.Allow(report.GrantHost, host)
	}
	return d, true
}

func (g *Guard) remember(path string, history configHistory) {
	if g.original == nil {
		g.original = map[string]configHistory{}
	}
	for other, h := range g.original {
		if len(g.original) >= maxHistories && !h.known {
			delete(g.original, other)
		}
	}
	g.original[path] = history
}

// mayPush wants an approved host, or a local repository whose hooks, which a push
// runs, the command cannot write.
func (g *Guard) mayPush(gitDir string, d gitrules.Destination) bool {
	if d.Host != "" {
		host, err := policy.ParseHost(d.Host)
		return err == nil && policy.NewHosts(g.config.Network).Decide(policy.Target{Host: host, Port: d.Port}).Standing == policy.HostAllowed
	}
	return !strings.HasPrefix(d.Path, "~") && !slices.ContainsFunc(gitrules.RemoteFolders(gitDir, d.Path), func(dir string) bool {
		_, fixed := g.fixedPath("/", dir)
		return !fixed
	})
}

// mayCheckOut wants a work tree in which the command could write everything
// itself, as a submodule's is. The host's git would write there for it.
func (g *Guard) mayCheckOut(gitDir, worktree string) bool {
	target, fixed := g.fixedPath(gitDir, worktree)
	if path.Base(gitDir) == ".git" && target == policy.Parent(gitDir) {
		return fixed
	}
	w := gitrules.WorkTree{Top: target, GitDir: gitDir, Common: gitDir}
	for _, o := range g.disk(move{}).Obeys(w, g.config.Files.Git.Inherited) {
		if hooks := (move{}).follow(o.Path); o.Relative != "" && (len(g.hazards(hooks)) > 0 || g.wakes(hooks.end)) {
			return false
		}
	}
	inGit := policy.Within(target, gitDir) || strings.Contains(fold(target)+"/", "/.git/")
	root, _ := g.rules.root(target)
	return fixed && !inGit && target != root && g.rules.write(target).Allowed()
}
