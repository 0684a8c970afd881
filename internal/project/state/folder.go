package state

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

// Folder is a place in the user's state for files with formats of their own.
type Folder string

// HeldFolder returns the folder for the project's held changes.
func HeldFolder(s project.Dirs) Folder { return Folder(filepath.Join(dir(s), "held")) }

// SessionsFolder returns the folder in which the project's sessions can be found.
func SessionsFolder(s project.Dirs) (Folder, error) {
	return Folder(filepath.Join(s.State, "sessions", s.ID())), outsideProject(s)
}

// RepositoryFolder returns the folder for what is known about a git folder. All the
// projects that can write that git folder share it.
func RepositoryFolder(s project.Dirs, gitDir string) Folder {
	sum := sha256.Sum256([]byte(gitDir))
	return Folder(filepath.Join(s.State, "repositories", hex.EncodeToString(sum[:8])))
}

// Path returns the path of a name in the folder.
func (f Folder) Path(name string) string { return filepath.Join(string(f), name) }

// Lock makes the folder, and waits until no other writer has it.
func (f Folder) Lock() (unlock func(), err error) {
	unlock, err = lock(string(f), "lock")
	return unlock, explain(err)
}

// Read fills content from a JSON file whose "version" must be the given one. A
// missing file leaves content as it is.
func (f Folder) Read(name string, version int, content any) error {
	data, err := os.ReadFile(f.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return explain(err)
	}
	return Decode(f.Path(name), data, version, content)
}

// Decode is Read for JSON that has been read from file already.
func Decode(file string, data []byte, version int, content any) error {
	var head struct{ Version int }
	err := json.Unmarshal(data, &head)
	if err == nil && head.Version > version {
		return fmt.Errorf("%s: format version %d is newer than this deadbolt knows: upgrade deadbolt", report.Escape(file), head.Version)
	}
	if err == nil {
		err = json.Unmarshal(data, content)
	}
	if err == nil && head.Version != version {
		err = errors.New("no format version")
	}
	if err != nil {
		return fmt.Errorf("%s: damaged (%w): delete it", report.Escape(file), err)
	}
	return nil
}

// Write replaces a JSON file in one step. The caller holds the lock.
func (f Folder) Write(name string, content any) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return explain(replace(f.Path(name), append(data, '\n')))
}
