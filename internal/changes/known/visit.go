//go:build linux

package known

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/base/lease"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
)

// The files in a repository's folder.
const (
	recordFile  = "record.json"
	runningFile = "running" // each sandbox holds a shared lock on it
	idleFile    = "idle"    // the fingerprint, if the last sandbox left in good order
	busyFile    = "busy"    // the same file while sandboxes run
	exposedFile = "exposed" // exists once a sandbox may have changed what a remote serves
)

// Visit is one sandbox's stay in the repositories that it can write. It is for
// one goroutine at a time, and works at its zero value.
type Visit struct{ repositories []*repository }

// repository is a git folder, or the place where a command could make one.
type repository struct {
	repo.Repo
	dirs    project.Dirs
	folder  state.Folder
	git     hostgit.Git
	names   []string // the protected paths in the work tree, relative to its top
	others  []string // the tops of its other writable work trees
	running lease.Lease

	record  *record          // nil until it is needed
	objects *hostgit.Objects // likewise
	bases   []string         // of HEAD, since the last rest
}

// Enter is called before each command starts. It fails only if the sandbox's work could
// later be taken for the user's. The visit to a repository that the command's rules
// leave out goes on, since earlier commands may still be running.
func (v *Visit) Enter(s project.Dirs, p *policy.Policy, rules *policy.Matcher, git hostgit.Git) error {
	for _, found := range writableRepositories(s.Project, p, rules) {
		names := protectedNames(p, found)
		if i := slices.IndexFunc(v.repositories, func(r *repository) bool { return r.Common == found.Common }); i >= 0 {
			r := v.repositories[i]
			if found.Top != r.Top && !slices.Contains(r.others, found.Top) {
				r.others = append(r.others, found.Top)
			}
			r.git, r.names = git, slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.names, names))))
			continue
		}
		r := &repository{Repo: found, dirs: s, folder: state.RepositoryFolder(s, found.Common), git: git, names: names}
		if err := r.enter(); err == nil {
			v.repositories = append(v.repositories, r)
		} else if _, absent := os.Lstat(r.folder.Path(idleFile)); absent == nil {
			return fmt.Errorf("note that a sandbox runs in this repository: %w", err)
		}
	}
	if reachesOut(p) {
		v.Expose()
	}
	return nil
}

func writableRepositories(project string, p *policy.Policy, rules *policy.Matcher) []repo.Repo {
	var found []repo.Repo
	add := func(r repo.Repo) {
		if !slices.ContainsFunc(found, func(other repo.Repo) bool { return other.Common == r.Common && other.Top == r.Top }) {
			found = append(found, r)
		}
	}
	// Of a repository's work trees, the first is the one whose HEAD is followed.
	for _, root := range append([]string{project}, p.Files.Roots()...) {
		if !fspath.MeansFolder(root) {
			continue
		}
		if r, ok := repo.Find(root); ok && rules.Granted(r.Common) {
			add(r)
		}
		dotGit := strings.TrimSuffix(root, "/") + "/.git"
		add(repo.Repo{Top: root, GitDir: dotGit, Common: dotGit})
	}
	return found
}

func protectedNames(p *policy.Policy, r repo.Repo) []string {
	var names []string
	for _, rule := range p.Files.Protect {
		name, below := strings.CutPrefix(rule.Base, r.Top+"/")
		if below && rule.Glob == "" && !policy.Within(name, ".git") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// reachesOut reports whether a command could push to a remote, or write one.
func reachesOut(p *policy.Policy) bool {
	n := p.Network
	connects := len(n.Allow) > 0 || len(n.UnixSockets) > 0 || n.AllUnixSockets.Value
	proxied := n.HTTPProxyPort.Value != 0 || n.SOCKSProxyPort.Value != 0
	return connects || proxied || slices.ContainsFunc(p.Files.AllowWrite, func(r policy.PathRule) bool { return r.Role == policy.RoleListed })
}

// Expose notes that the sandbox can reach a host. From then on, what the user
// fetches may be what a command has pushed.
func (v *Visit) Expose() {
	for _, r := range v.repositories {
		r.expose()
	}
}

func (r *repository) expose() {
	if err := unix.Mknod(r.folder.Path(exposedFile), unix.S_IFREG|0o600, 0); err != nil && !errors.Is(err, unix.EEXIST) {
		// Without its record, nothing is known about the repository.
		_ = os.Remove(r.folder.Path(recordFile))
	}
}

func (r *repository) enter() error {
	unlock, err := r.folder.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	defer r.rest()
	_, err = os.Lstat(r.folder.Path(runningFile))
	first := errors.Is(err, fs.ErrNotExist)
	if r.running, err = lease.Take(r.folder.Path(runningFile), os.O_RDONLY|os.O_CREATE, lease.Shared); err != nil {
		return err
	}
	// The note exists only while no sandbox runs.
	left, err := os.ReadFile(r.folder.Path(idleFile))
	idle := err == nil
	if idle {
		err = os.Rename(r.folder.Path(idleFile), r.folder.Path(busyFile))
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		r.running.Release()
		return err
	}
	if first || idle {
		if now, ok := r.fingerprint(); ok && now.String() != string(left) {
			r.update(now, func() error { return r.creditUser(now, first) })
		}
	}
	return nil
}

// update saves the record as of a fingerprint. If that fails, the record stays as it
// was, and the same changes are looked at again as a sandbox's.
func (r *repository) update(now fingerprint, change func() error) bool {
	r.record = nil
	err := r.load()
	if err == nil {
		err = change()
	}
	if err == nil {
		err = r.folder.Write(recordFile, r.record)
	}
	if err == nil {
		err = os.WriteFile(r.folder.Path(busyFile), []byte(now.String()), 0o600)
	}
	if err != nil {
		r.record = nil
	}
	return err == nil
}

// Leave is called when the sandbox has no process left.
func (v *Visit) Leave() {
	for _, r := range v.repositories {
		r.leave()
	}
	v.repositories = nil
}

func (r *repository) leave() {
	unlock, err := r.folder.Lock()
	if err == nil {
		defer unlock()
	}
	defer r.running.Release()
	defer r.rest()
	if err != nil || r.running.Change(lease.TrySole) != nil {
		return // to the last one
	}
	now, ok := r.fingerprint()
	entered, _ := os.ReadFile(r.folder.Path(busyFile))
	if ok && now.String() != string(entered) {
		ok = r.update(now, func() error { return r.chargeSandbox(now) })
	}
	if ok {
		_ = os.Rename(r.folder.Path(busyFile), r.folder.Path(idleFile)) // else it counts as a crash
	}
}

// Rest ends the git processes that questions have started.
func (v *Visit) Rest() {
	for _, r := range v.repositories {
		r.rest()
	}
}

func (r *repository) rest() {
	r.bases = nil
	if r.objects != nil {
		r.objects.Close()
		r.objects = nil
	}
}

// wake loads the record and starts git.
func (r *repository) wake() (err error) {
	if r.objects == nil {
		r.objects, err = r.git.Objects(r.GitDir)
	}
	return errors.Join(err, r.load())
}
