//go:build linux

package held

import (
	"bytes"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// End is called when a command's own process has ended, or has failed to start.
func (d *Desk) End(c *Command, failed bool) (s Summary) {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.depart(c)
	if !d.store.unused() {
		if err := d.withStore(func() error { return d.summarise(c, failed, &s) }); err != nil {
			s.Notices = append(s.Notices, err.Error())
		}
	}
	c.ended = true
	ofEnd := s.Notices
	s.Notices = nil
	for _, line := range slices.Concat(d.untold.notices, c.outcome.notices, ofEnd) {
		if !slices.Contains(s.Notices, line) {
			s.Notices = append(s.Notices, line)
		}
	}
	d.untold = outcome{}
	return s
}

func (d *Desk) summarise(c *Command, failed bool, s *Summary) error {
	folders := d.tidyAfter(c)
	err := c.store.syncGit()
	touched := map[[2]string]bool{}
	maps.Copy(touched, c.outcome.touched)
	maps.Copy(touched, d.untold.touched)
	changes, _ := d.store.all() // the review names those that are damaged
	for _, change := range changes {
		concerned := touched[[2]string{change.Path, change.Key}] || failed && c.usedGit && change.hindersGit()
		if overtaken := change.What == whatHooks && hooksHaveGone(change.Path); concerned && !overtaken {
			s.Changes = append(s.Changes, Waiting{Change: change, Name: d.store.Name(change.Path)})
		}
		if isLFSHook(change) && pushedSince(change.Path, c) {
			s.Notices = append(s.Notices, "this push did not send its Git LFS objects, because the hook that sends them waits for review. "+
				"To send them: git lfs push --all REMOTE")
		}
	}
	for _, dir := range folders {
		inside := func(change *Change) bool { return policy.Within(change.Path, dir) }
		outermost := !slices.Contains(folders, policy.Parent(dir))
		if outermost && touched[[2]string{dir, ""}] && !slices.ContainsFunc(changes, inside) {
			s.Notices = append(s.Notices, "the empty folder "+d.store.Name(dir)+" was not kept, since its name is protected; make it in the command that fills it")
		}
	}
	return err
}

// pushedSince reports whether the command has pushed from the repository of a hook. A
// push to a URL leaves no trace, so the command's text counts too.
func pushedSince(hook string, c *Command) bool {
	words := strings.FieldsFunc(c.Text(), func(r rune) bool { return strings.ContainsRune(" \t\n;&|()'\"", r) })
	git := slices.Index(words, "git")
	if push := slices.Index(words[git+1:], "push"); git >= 0 && push >= 0 && words[git+push] != "lfs" && words[git+push] != "stash" {
		return true
	}
	pushed := false
	_ = filepath.WalkDir(policy.Parent(policy.Parent(hook))+"/logs/refs/remotes", func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return nil // a log that cannot be read shows no push
		}
		// A file's time comes from a coarser clock.
		if info, err := e.Info(); err == nil && info.ModTime().After(c.started.Add(-10*time.Millisecond)) {
			log, _ := hostgit.ReadFile(path, maxFile)
			pushed = pushed || bytes.HasSuffix(log, []byte("\tupdate by push\n"))
		}
		return nil
	})
	return pushed
}
