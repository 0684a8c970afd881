//go:build linux || darwin

package held

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// maxLive bounds the files that one change may bring to life, so that a user can read them.
const maxLive = 200

// Proposal is a change as the user is shown it. Accept installs these very bytes.
type Proposal struct {
	Change

	Before, After        *File    // unless it is a setting
	OldValues, NewValues []string // if it is

	// Live holds the ordinary files that the change would make the host obey: the
	// target of a link, a new folder of hooks, an included config. A command may have
	// written them, so they are a part of what the user accepts.
	Live []LiveFile

	Stale   bool  // the user's file has changed since the command wrote its own
	Problem error // why it cannot be accepted
}

// LiveFile is a file with its path.
type LiveFile struct {
	Path string
	*File
}

// Digest changes if anything does that the user is shown of the files.
func (p *Proposal) Digest() string {
	parts := []string{p.Path, p.Key, p.Before.digest(), p.After.digest(), string(joinValues(p.OldValues)), string(joinValues(p.NewValues))}
	for _, f := range p.Live {
		parts = append(parts, f.Path, f.digest())
	}
	return digest(parts...)
}

// List returns what waits, by path. Beside an error it returns all that it could read.
func (s *Store) List() ([]*Proposal, error) {
	if s.unused() {
		return nil, nil
	}
	unlock, err := s.lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	s.sweep(func(placeholder) bool { return false })
	changes, _ := s.all()
	s.widen(changes)
	failed := s.syncGit()
	changes, err = s.all()
	var proposals []*Proposal
	for _, c := range changes {
		if p := s.propose(c); p != nil {
			proposals = append(proposals, p)
		} else {
			err = errors.Join(err, s.forget(c.Path, c.Key))
		}
	}
	if len(proposals) < len(changes) {
		failed = s.syncGit()
	}
	return proposals, errors.Join(err, failed)
}

// widen takes the folders that the changes' commands could write to be writable still.
func (s *Store) widen(changes []*Change) {
	p := *s.policy
	p.Files = p.Files.Clip()
	for _, c := range changes {
		for _, root := range c.Roots {
			if !slices.ContainsFunc(p.Files.AllowWrite, func(r policy.PathRule) bool { return r.Base == root && r.Glob == "" }) {
				p.Files.AllowWrite = append(p.Files.AllowWrite, policy.PathRule{Base: root, Role: policy.RoleProject})
			}
		}
	}
	*s = *NewStore(s.dirs, &p)
}

// propose returns nil for a change that has been overtaken.
func (s *Store) propose(c *Change) *Proposal {
	p := &Proposal{Change: *c}
	host, err := s.onHost(c.Path)
	switch {
	case err != nil:
		p.Problem = err
	case !s.rules.Read(c.Path).Allowed() || s.isReplaced(c.Path):
		p.Problem = errors.New("the file has since been hidden from commands, and is not shown")
	case c.TooLarge:
		p.Problem = fmt.Errorf("its content was larger than %d MiB and was not kept: make the change outside the sandbox", maxFile>>20)
	case c.Kind == KindSetting && host == nil, c.What == whatHooks && hooksHaveGone(c.Path):
		return nil
	case c.Kind == KindSetting:
		p.OldValues, p.NewValues = gitrules.Values(host.Data)[c.Key], c.values()
		if slices.Equal(p.OldValues, p.NewValues) {
			return nil
		}
		p.Problem = s.addLive(p, s.configTargets(c.Path, map[string][]string{c.Key: p.NewValues}))
	default:
		p.Before, p.After, p.Stale = host, withHostMode(c.file(), host), host.digest() != c.Base
		if p.Before.digest() == p.After.digest() {
			return nil
		}
		p.Problem = s.addLive(p, s.targets(c.Path, p.After))
	}
	return p
}

// hooksHaveGone reports whether a hook's repository has been removed.
func hooksHaveGone(hook string) bool {
	gitDir := hook[:max(0, strings.LastIndex(hook, "/hooks/"))]
	_, err := statAt(gitDir + "/HEAD")
	return gitDir != "" && errors.Is(err, unix.ENOENT)
}

// withHostMode leaves a command one choice about the mode: whether the file is a program.
// A new file is never writable for others, and can always be read by the user.
func withHostMode(f, host *File) *File {
	if f == nil || f.isLink() {
		return f
	}
	mode := f.Mode&0o644 | 0o600
	if host != nil && !host.isLink() {
		mode = host.Mode & 0o666
	}
	if f.isExecutable() {
		mode |= mode&0o444>>2 | 0o100
	}
	return &File{Mode: mode, Data: f.Data}
}

// targets lists the other paths that f at a protected name would make the host obey.
func (s *Store) targets(path string, f *File) []string {
	switch {
	case f == nil:
		return nil
	case f.isLink():
		return []string{relativeTo(policy.Parent(path), string(f.Data))}
	}
	return s.configTargets(path, gitrules.Values(f.Data))
}

func relativeTo(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

func (s *Store) configTargets(config string, keys map[string][]string) []string {
	var targets []string
	for key, values := range keys {
		includes := key == "include.path" || strings.HasPrefix(key, "includeif.") && strings.HasSuffix(key, ".path")
		if !includes && key != "core.hookspath" {
			continue
		}
		bases := []string{policy.Parent(config)}
		if !includes {
			bases = s.workTreesOf(config)
		}
		for _, value := range values {
			value = fspath.ExpandHome(strings.TrimPrefix(value, ":(optional)"), s.dirs.Home)
			for _, dir := range bases {
				targets = append(targets, relativeTo(dir, value))
			}
		}
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// workTreesOf lists the folders from which git may look for the hooks that a config names.
func (s *Store) workTreesOf(config string) []string {
	gitDir := policy.Parent(config)
	dirs := []string{gitDir}
	if r, ok := repo.Find(gitDir); ok {
		dirs = append(dirs, r.Top)
	}
	if f, _ := readAt(gitDir + "/config"); f != nil {
		for _, top := range gitrules.Values(f.Data)["core.worktree"] {
			dirs = append(dirs, relativeTo(gitDir, top))
		}
	}
	for _, dir := range append(fspath.Subfolders(gitDir+"/worktrees"), gitDir) {
		if back, _ := readAt(dir + "/gitdir"); back != nil {
			dirs = append(dirs, filepath.Dir(relativeTo(dir, strings.TrimSpace(string(back.Data)))))
		}
	}
	return dirs
}

// addLive adds the files at and below the targets that a command can have written.
func (s *Store) addLive(p *Proposal, targets []string) error {
	for visited := map[string]bool{}; len(targets) > 0; targets = targets[1:] {
		path := fspath.Real(targets[0])
		if visited[path] || !s.rules.Write(path).Allowed() {
			continue
		}
		visited[path] = true
		f, err := readAt(path)
		switch {
		case len(visited) > maxLive:
			return fmt.Errorf("it would make the host obey more than %d files that commands can write: make the change outside the sandbox", maxLive)
		case errors.Is(err, unix.EISDIR):
			entries, err := os.ReadDir(path)
			if err != nil {
				return err
			}
			for _, e := range entries {
				if targets = append(targets, path+"/"+e.Name()); e.Type() == fs.ModeSymlink {
					link, _ := readLink(path + "/" + e.Name())
					p.Live = append(p.Live, LiveFile{path + "/" + e.Name(), link})
				}
			}
		case errors.Is(err, unix.ENOTDIR):
		case err != nil:
			return err
		case s.isReplaced(path):
			return fmt.Errorf("it leads to %s, which holds a secret", report.Escape(path))
		case f != nil:
			p.Live, targets = append(p.Live, LiveFile{path, f}), append(targets, s.targets(path, f)...)
		}
	}
	return nil
}

func (s *Store) isReplaced(path string) bool {
	return slices.ContainsFunc(s.policy.Replaced, func(r policy.PathRule) bool { return policy.Fold(r.Base) == policy.Fold(path) })
}

// ErrChanged means that a proposal is no longer what waits.
var ErrChanged = errors.New("it has changed since it was shown: review it again")

// Accept installs what p shows, if that is still what waits and what the host has.
func (s *Store) Accept(p *Proposal) error {
	return s.conclude(p, func(now *Proposal) error {
		if now.Problem != nil {
			return now.Problem
		}
		for _, f := range p.Live {
			// A copy has no other name, and no command has it open.
			if err := install(f.Path, f.File); err != nil {
				return err
			}
		}
		if p.Kind == KindSetting {
			return s.set(p)
		}
		return s.replace(p.Path, now.Before, p.After, func(string, bool) {})
	})
}

// Drop forgets the change that p shows.
func (s *Store) Drop(p *Proposal) error { return s.conclude(p, func(*Proposal) error { return nil }) }

func (s *Store) conclude(shown *Proposal, act func(now *Proposal) error) error {
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	defer unlock()
	c, err := s.get(shown.Path, shown.Key)
	if err != nil {
		return err
	}
	if c == nil {
		return ErrChanged
	}
	if now := s.propose(c); now != nil {
		if now.Digest() != shown.Digest() {
			return ErrChanged
		}
		if err := act(now); err != nil {
			return err
		}
	}
	return s.forget(c.Path, c.Key)
}

// Waiting returns the changes by path, and alters nothing.
func (s *Store) Waiting() []*Change {
	changes, _ := s.all() // the review names those that are damaged
	return changes
}

// Describe names the chosen changes.
func (s *Store) Describe(chosen func(*Change) bool) (names []string) {
	for _, c := range s.Waiting() {
		if chosen(c) {
			names = append(names, s.Name(c.Path)+" ("+c.Action()+")")
		}
	}
	return names
}

// Retract drops the chosen changes, whatever they hold. oldIndex says that an earlier
// index has been put back, with the marks of its time.
func (s *Store) Retract(chosen func(*Change) bool, oldIndex bool) error {
	if s.unused() {
		return nil
	}
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	defer unlock()
	changes, _ := s.all()
	for _, c := range changes {
		if chosen(c) {
			err = errors.Join(err, s.forget(c.Path, c.Key))
		}
	}
	if oldIndex {
		err = errors.Join(err, s.recallMarks())
	}
	return errors.Join(err, s.syncGit())
}

// Sync takes back the marks in git's files for the changes that wait no longer.
func (s *Store) Sync() error {
	_, err := s.List()
	return err
}

// replace puts next at a protected name, or removes the file if next is nil. It has each
// path that it changes noted, and no other.
func (s *Store) replace(path string, old, next *File, note func(path string, absent bool)) error {
	s.noteHad(path, old)
	if next == nil {
		return s.remove(path, note)
	}
	s.noteHad(path, next)
	made := slices.DeleteFunc(s.protectedAbove(path), func(dir string) bool {
		_, err := statAt(dir)
		return err == nil && !s.isPlaceholder(dir)
	})
	for _, dir := range made {
		note(dir, true)
	}
	if err := install(path, next); err != nil {
		return err
	}
	for _, path := range append(made, path) {
		s.adopt(path)
		note(path, false)
	}
	return nil
}

func (s *Store) remove(path string, note func(path string, absent bool)) error {
	if err := removeAt(path, 0); err != nil {
		return err
	}
	note(path, true)
	// Git removes the folders that it has emptied, and was told that it had.
	for _, dir := range s.protectedAbove(path) {
		if !isEmptyAt(dir) {
			break
		}
		note(dir, false) // for its mode
		if removeAt(dir, unix.AT_REMOVEDIR) != nil {
			break
		}
		note(dir, true)
	}
	return nil
}

// protectedAbove returns the folders that come and go with a protected file, from the inside out.
func (s *Store) protectedAbove(path string) (folders []string) {
	for dir := policy.Parent(path); dir != "/" && s.isEmptiable(dir); dir = policy.Parent(dir) {
		folders = append(folders, dir)
	}
	return folders
}

func (s *Store) isEmptiable(dir string) bool {
	v := s.rules.Write(dir)
	return v.Holdable() && v.Rule.Role != policy.RoleGitHooks
}

// set changes one key under git's own lock, so that no other change to the file is lost.
func (s *Store) set(p *Proposal) error {
	lock, err := openAt(p.Path+".lock", unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("lock git's config: %w", err)
	}
	defer func() { _ = removeAt(p.Path+".lock", 0) }()
	lock.Close()
	config, err := readAt(p.Path)
	if err != nil || config == nil || config.isLink() {
		return errors.Join(ErrChanged, err)
	}
	if config.Data, err = s.withSetting(config.Data, p.Key, p.NewValues); err != nil {
		return err
	}
	return install(p.Path, config)
}
