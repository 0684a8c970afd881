package claude

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// The names of the two links to this binary, by which main knows what to do.
// The prefix has to be a bare path: Claude Code starts MCP servers through it
// without splitting off arguments.
const (
	ShellLink = "deadbolt-claude-shell"
	HookLink  = "deadbolt-claude-hook"
)

// The other names in a run's folder.
const (
	pinsFile     = "pins.json"
	settingsFile = "settings.json"
	lastFile     = "conversation" // the ID of the latest one
	pluginDir    = "plugin"
	ticketsDir   = "tickets"
	denialsDir   = "denials"
)

// pinsVersion guards the whole folder, since the binary may be upgraded while
// Claude Code runs.
const pinsVersion = 1

// pins is what was fixed at launch.
type pins struct {
	Version int    `json:"version"`
	Project string `json:"project"`
	Shell   string `json:"shell"`
	Config  string `json:"config"` // Claude Code's configuration folder
	Temp    string `json:"temp"`   // where it keeps output and working-directory files

	// EngineWorks spares the hook a trial sandbox for each command. Should the
	// engine stop working, the prefix fails and nothing runs.
	EngineWorks bool `json:"engineWorks"`

	// Env is deadbolt's environment, but for the credentials, which are kept
	// off the disk and only named in Secrets.
	Env     []string `json:"env"`
	Secrets []string `json:"secrets"`

	// Blanked names the variables that are set only to keep a project from
	// setting them.
	Blanked []string `json:"blanked"`

	// What Claude Code's command line adds to deadbolt's settings.
	Settings   []string `json:"settings"`
	AllowWrite []string `json:"allowWrite"`
	DenyWrite  []string `json:"denyWrite"`

	Notices []string `json:"notices"` // for the user, when a conversation starts
}

// folder is the place of one run of Claude Code.
type folder string

func (f folder) path(names ...string) string {
	return filepath.Join(string(f), filepath.Join(names...))
}

// newFolder makes a folder under parent, and removes those that killed
// launchers left there. A folder is in use while its launcher holds its lock.
func newFolder(parent, self string) (f folder, remove func() error, err error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", nil, err
	}
	// No other launcher may sweep between our making the folder and locking it.
	turn, err := lock(parent, unix.LOCK_EX)
	if err != nil {
		return "", nil, err
	}
	defer turn.Close()
	sweep(parent)
	f = folder(filepath.Join(parent, rand.Text()))
	if err := os.Mkdir(string(f), 0o700); err != nil {
		return "", nil, err
	}
	held, err := lock(string(f), unix.LOCK_EX)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(string(f)))
	}
	remove = func() error { return errors.Join(os.RemoveAll(string(f)), held.Close()) }
	err = errors.Join(
		os.Symlink(self, f.path(ShellLink)), os.Symlink(self, f.path(HookLink)),
		os.Mkdir(f.path(ticketsDir), 0o700), os.Mkdir(f.path(denialsDir), 0o700))
	if err != nil {
		return "", nil, errors.Join(err, remove())
	}
	return f, remove, nil
}

func sweep(parent string) {
	entries, _ := os.ReadDir(parent) // leftovers do no harm, so this is best effort
	for _, entry := range entries {
		path := filepath.Join(parent, entry.Name())
		if held, err := lock(path, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			_ = os.RemoveAll(path)
			held.Close()
		}
	}
}

func lock(path string, how int) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return file, nil
}

// openFolder finds the run that link, this process's own name, belongs to.
func openFolder(link string) (folder, pins, error) {
	if !filepath.IsAbs(link) {
		return "", pins{}, fmt.Errorf("%s is only for Claude Code to run: start it with `deadbolt claude`", link)
	}
	f := folder(filepath.Dir(link))
	var p pins
	if err := readJSON(f.path(pinsFile), &p); err != nil {
		return "", pins{}, fmt.Errorf("%w: start `deadbolt claude` again", err)
	}
	if p.Version != pinsVersion {
		return "", pins{}, errors.New("deadbolt has been replaced by another version: start `deadbolt claude` again")
	}
	return f, p, nil
}

func readJSON[T any](path string, into *T) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func writeJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
