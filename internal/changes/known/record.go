//go:build linux

package known

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/gitindex"
	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
)

const (
	version = 1

	maxKeys    = 50_000 // of known content, and of a sandbox's
	maxMoves   = 1_000  // of refs that are looked at in one go, and that are remembered
	maxLogSize = 64 << 20

	headLog  = "logs/HEAD"
	stashLog = "logs/refs/stash"
)

// record is what is stored about a repository.
type record struct {
	Version int `json:"version"`

	Roots   []string `json:"roots"`   // the tips when deadbolt first met it
	Walked  []string `json:"walked"`  // the names for which Known has their history
	Commits []string `json:"commits"` // that the user has made or checked out since

	Known   map[key]bool `json:"known"`
	Foreign map[key]bool `json:"foreign"` // what sandboxes have left in indexes and refs
	Flooded bool         `json:"flooded"` // Foreign is incomplete

	// The rest is how things stood at the last look.
	Identity string            `json:"identity"`
	Refs     string            `json:"refs"`
	Remotes  string            `json:"remotes"`
	Names    []string          `json:"names"` // for which Foreign is kept
	Tips     map[string]string `json:"tips"`
	Logs     map[string]logEnd `json:"logs"`
}

// key stands for some content with its mode at one path.
type key string

func keyOf(e gitindex.Entry) key {
	sum := sha256.Sum256(fmt.Appendf(nil, "%o %s %s", e.Mode, e.ID, e.Path))
	return key(hex.EncodeToString(sum[:16]))
}

// logEnd is where a reflog ended. Git only appends to one, or replaces it.
type logEnd struct {
	Size   int    `json:"size"`
	Digest string `json:"digest"`
}

func endOf(log []byte) logEnd {
	sum := sha256.Sum256(log)
	return logEnd{len(log), hex.EncodeToString(sum[:16])}
}

func newRecord() *record {
	return &record{Version: version, Known: map[key]bool{}, Foreign: map[key]bool{}}
}

func (r *repository) load() error {
	if r.record != nil {
		return nil
	}
	loaded := newRecord()
	loaded.Flooded = true // if the file has been lost, so has what sandboxes did
	if err := r.folder.Read(recordFile, version, loaded); err != nil {
		return err
	}
	r.record = loaded
	return nil
}

func (c *record) addKnown(e gitindex.Entry) {
	if len(c.Known) < maxKeys {
		c.Known[keyOf(e)] = true
	}
}

func (c *record) addForeign(e gitindex.Entry) {
	if c.Flooded = c.Flooded || len(c.Foreign) >= maxKeys; !c.Flooded {
		c.Foreign[keyOf(e)] = true
	}
}

// standing is a look at a repository's refs.
type standing struct {
	tips    map[string]string // by the ref's name, or for a HEAD its path
	logs    map[string][]byte // by path
	remotes string
}

func (r *repository) look(now fingerprint) (standing, error) {
	s := standing{tips: map[string]string{}, logs: map[string][]byte{}, remotes: r.remotes()}
	if now.identity == "" {
		return s, nil
	}
	logs := []string{r.Common + "/" + stashLog}
	for _, dir := range r.gitDirs() {
		logs = append(logs, dir+"/"+headLog)
		if head, _ := hostgit.ReadFile(dir+"/HEAD", 1<<10); hostgit.IsID(strings.TrimSpace(string(head))) {
			s.tips[dir] = strings.TrimSpace(string(head))
		}
	}
	for _, path := range logs {
		log, err := hostgit.ReadFile(path, maxLogSize)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return s, err
		}
		s.logs[path] = log
	}
	out, err := r.git.Output(r.Common, "", "for-each-ref", "--format=%(objectname) %(refname)")
	for line := range strings.Lines(out) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), " "); hostgit.IsID(id) {
			s.tips[name] = id
		}
	}
	return s, err
}

// remotes digests where a fetch gets its commits from.
func (r *repository) remotes() string {
	config := hostgit.Config(r.Common)
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(config)) {
		if strings.HasPrefix(name, "remote.") || strings.HasSuffix(name, ".remote") && isPath(config[name]) {
			text = fmt.Appendf(text, "%q %q\n", name, config[name])
		}
	}
	return endOf(text).Digest
}

// isPath tells a branch's remote that is given by its place from one given by name.
func isPath(remote []string) bool { return strings.ContainsAny(strings.Join(remote, ""), "/:") }

func (r *repository) remember(now fingerprint, s standing) {
	c := r.record
	c.Identity, c.Refs, c.Remotes, c.Tips, c.Logs = now.identity, now.refs, s.remotes, s.tips, map[string]logEnd{}
	for path, log := range s.logs {
		c.Logs[path] = endOf(log)
	}
}

func (r *repository) addNames() {
	r.record.Names = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.record.Names, r.names))))
}

// enclosed reports whether the git folder lies where another project's commands
// could write it without entering it.
func (r *repository) enclosed() bool {
	for dir := policy.Parent(r.Common); ; dir = policy.Parent(dir) {
		if dotGit := strings.TrimSuffix(dir, "/") + "/.git"; dotGit != r.Common {
			if _, err := os.Lstat(string(state.RepositoryFolder(r.dirs, dotGit))); err == nil {
				return true
			}
		}
		if dir == "/" {
			return false
		}
	}
}
