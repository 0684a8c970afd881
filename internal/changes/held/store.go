//go:build linux || darwin

package held

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/changes/hostgit"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// version is the format of the store. Each change is a file in changesFolder: one
// line of JSON, and then the content.
const version = 1

const (
	maxFile    = 16 << 20
	maxChanges = 1000
	maxHad     = 4096

	changesFolder = "changes"
	hadFolder     = "had"  // an empty file for each content that the user had at a path
	madeFolder    = "made" // a file for each placeholder
)

// Kind is what a change does.
type Kind string

// The kinds.
const (
	KindFile    Kind = "file"
	KindLink    Kind = "link"
	KindRemoval Kind = "removal"
	KindSetting Kind = "setting" // of one key in a git config; the content is its values, each ended by a NUL
)

// Change is a write that waits for the user.
type Change struct {
	Version int         `json:"version"`
	Kind    Kind        `json:"kind"`
	Path    string      `json:"path"`
	Key     string      `json:"key,omitempty"`
	Mode    fs.FileMode `json:"mode,omitempty"` // permission bits
	What    string      `json:"what"`           // the sort of protected name

	// TooLarge means that the content was not kept.
	TooLarge bool `json:"tooLarge,omitempty"`

	// Loosens means that it takes a rule out of settings that deadbolt reads.
	Loosens bool `json:"loosens,omitempty"`

	// Roots has the folders that the command could write. A review may know of fewer.
	Roots []string `json:"roots"`

	Command string    `json:"command"`          // without secrets
	Number  int       `json:"number,omitempty"` // the command's in the history
	Time    time.Time `json:"time"`

	Base      string `json:"base"`                // the digest of the file that it is to replace
	Staged    string `json:"staged,omitempty"`    // the ID in git's index of content that only this change has
	Untracked bool   `json:"untracked,omitempty"` // git's index has followed a removal
	Retyped   bool   `json:"retyped,omitempty"`   // git would give it another mode than the file that it is to replace
	Conflict  bool   `json:"conflict,omitempty"`  // git's index has the path as unmerged

	data []byte
}

// ID names the change for as long as it waits, whatever its content.
func (c *Change) ID() string { return digest(c.Path, c.Key)[:12] }

func digest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// file returns what is to have the name.
func (c *Change) file() *File {
	if c == nil {
		return nil
	}
	switch c.Kind {
	case KindFile:
		return &File{Mode: c.Mode, Data: c.data}
	case KindLink:
		return &File{Mode: fs.ModeSymlink | fs.ModePerm, Data: c.data}
	default:
		return nil
	}
}

// Store is a project's held changes. It lies in the user's state folder, which no
// command can reach. Its unexported methods want its lock held.
type Store struct {
	dirs   project.Dirs
	folder state.Folder
	rules  *policy.Matcher
	policy *policy.Policy
	git    hostgit.Git
}

// NewStore touches no file.
func NewStore(s project.Dirs, p *policy.Policy) *Store {
	rules := p.Matcher()
	return &Store{dirs: s, folder: state.HeldFolder(s), rules: rules, policy: p, git: hostgit.Find(s, rules)}
}

// Nearest returns the project whose changes a user in s.Project means: the nearest at or
// above it that has had any, or has a log.
func Nearest(s project.Dirs) string {
	for at := s; at.Project != "/" && !policy.Within(s.Home, at.Project); at.Project = policy.Parent(at.Project) {
		for _, trace := range [...]string{string(state.HeldFolder(at)), state.LogFile(at)} {
			if _, err := os.Lstat(trace); err == nil {
				return at.Project
			}
		}
	}
	return s.Project
}

// Count returns how many changes are stored for a project, at the cost of reading one
// folder. A review may find that some have been overtaken.
func Count(s project.Dirs) int {
	entries, _ := os.ReadDir(state.HeldFolder(s).Path(changesFolder)) // a review says why not
	return len(entries)
}

// unused reports, at the cost of one system call, that nothing waits or is left to tidy.
func (s *Store) unused() bool {
	_, err := os.Lstat(s.folder.Path(changesFolder))
	return err != nil
}

func (s *Store) lock() (unlock func(), err error) {
	if unlock, err = s.folder.Lock(); err != nil {
		return nil, err
	}
	for _, name := range [...]string{changesFolder, hadFolder, madeFolder} {
		if err := os.Mkdir(s.folder.Path(name), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			unlock()
			return nil, err
		}
	}
	return unlock, nil
}

func (s *Store) fileOf(path, key string) string {
	return s.folder.Path(changesFolder + "/" + digest(path, key))
}

func readChange(file string) (*Change, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	head, content, _ := bytes.Cut(data, []byte{'\n'})
	var stored struct {
		Change
		Digest string `json:"digest"`
	}
	if err := state.Decode(file, head, version, &stored); err != nil {
		return nil, err
	}
	if stored.Digest != digest(string(content)) {
		return nil, fmt.Errorf("%s: the held change to %s is damaged: delete it", report.Escape(file), report.Escape(stored.Path))
	}
	stored.data = content
	return &stored.Change, nil
}

// get returns nil if no change waits.
func (s *Store) get(path, key string) (*Change, error) {
	c, err := readChange(s.fileOf(path, key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return c, err
}

// all returns the changes by path, and an error for those that cannot be read.
func (s *Store) all() (changes []*Change, failed error) {
	entries, failed := os.ReadDir(s.folder.Path(changesFolder))
	for _, e := range entries {
		if c, err := readChange(s.folder.Path(changesFolder + "/" + e.Name())); err != nil {
			failed = errors.Join(failed, err)
		} else {
			changes = append(changes, c)
		}
	}
	slices.SortFunc(changes, func(a, b *Change) int { return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.Key, b.Key)) })
	return changes, failed
}

func (s *Store) put(c *Change) error {
	c.Version = version
	temp, err := os.OpenFile(s.folder.Path("change.new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(temp)
	err = json.NewEncoder(w).Encode(struct {
		*Change
		Digest string `json:"digest"`
	}{c, digest(string(c.data))})
	_, _ = w.Write(c.data) // Flush has the error
	if err = errors.Join(err, w.Flush(), temp.Close()); err != nil {
		os.Remove(temp.Name())
		return err
	}
	return os.Rename(temp.Name(), s.fileOf(c.Path, c.Key))
}

func (s *Store) forget(path, key string) error {
	if err := os.Remove(s.fileOf(path, key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *Store) hadFile(path string, f *File) string {
	return s.folder.Path(hadFolder + "/" + digest(path, f.digest()))
}

// had reports whether the store has seen this content at this path on the host.
func (s *Store) had(path string, f *File) bool {
	_, err := os.Lstat(s.hadFile(path, f))
	return err == nil
}

// Had reports whether the user had f at a protected name, which may therefore get it
// back without a review. That is never so for content that leads to other files.
func (s *Store) Had(path string, f *File) bool { return s.had(path, f) && len(s.targets(path, f)) == 0 }

// noteHad remembers a protected file's content. If that fails, bringing the content
// back needs a review.
func (s *Store) noteHad(path string, f *File) {
	if f == nil || f.isLink() {
		return
	}
	_ = os.WriteFile(s.hadFile(path, f), nil, 0o600)
	entries, _ := os.ReadDir(s.folder.Path(hadFolder))
	if len(entries) <= maxHad {
		return
	}
	var infos []fs.FileInfo
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range infos[:len(infos)/2] {
		os.Remove(s.folder.Path(hadFolder + "/" + info.Name()))
	}
}

// What a protected name is, where no rule says so.
const (
	whatHooks  = "git hooks"
	whatConfig = "git config"
)
