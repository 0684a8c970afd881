// Package project finds the places that one run is about: the project, the home
// folder, and deadbolt's own folders for this user and project.
package project

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
)

// Dirs holds absolute paths with their links resolved. Only Project is known
// to exist.
type Dirs struct {
	Home    string
	Project string
	Config  string // the user's own deadbolt settings
	State   string // grants, trust and logs of all projects
	Temp    string // this project's $TMPDIR; its parent holds those of all projects
	Cache   string // this project's tool caches; its parent holds those of all projects

	// Env is the environment in which deadbolt was started.
	Env []string
}

// Find locates the folders for the project in dir (the working directory if
// empty) without making any.
func Find(dir string, env []string) (Dirs, error) {
	d := Dirs{Env: env}
	project, err := filepath.Abs(dir)
	if err == nil {
		d.Project, err = fspath.Existing(project)
	}
	if err != nil {
		return Dirs{}, fmt.Errorf("find the project folder: %w", err)
	}
	home, err := homeDir(d.Getenv("HOME"))
	if err != nil {
		return Dirs{}, err
	}
	d.Home = fspath.Real(home)
	d.Config = fspath.Real(filepath.Join(d.Dir("XDG_CONFIG_HOME", ".config"), "deadbolt"))
	d.State = fspath.Real(filepath.Join(d.Dir("XDG_STATE_HOME", ".local/state"), "deadbolt"))
	// The last two names are not resolved: a link there is refused, not followed.
	d.Cache = filepath.Join(fspath.Real(d.Dir("XDG_CACHE_HOME", ".cache")), "deadbolt", d.ID())
	d.Temp = filepath.Join(tempsUnder(d.tempRoot()), d.ID())
	// Containers and services often have a home folder that cannot be written.
	if !filepath.IsAbs(d.Getenv("XDG_CACHE_HOME")) && !fspath.Writable(filepath.Dir(d.Cache)) {
		d.Cache = filepath.Join(filepath.Dir(d.Temp)+"-cache", d.ID())
	}
	return d, nil
}

// ID names the project in deadbolt's own folders. It is short because the path
// of a Unix socket under $TMPDIR has to fit in about 100 bytes.
func (d Dirs) ID() string {
	sum := sha256.Sum256([]byte(d.Project))
	return hex.EncodeToString(sum[:8])
}

// Getenv returns a variable of Env; the last assignment wins, as in os/exec.
func (d Dirs) Getenv(name string) string {
	for i := len(d.Env) - 1; i >= 0; i-- {
		if key, value, ok := strings.Cut(d.Env[i], "="); ok && key == name {
			return value
		}
	}
	return ""
}

// Dir returns the absolute path in the variable name, or else the default
// under the home folder.
func (d Dirs) Dir(name, underHome string) string {
	if dir := d.Getenv(name); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return filepath.Join(d.Home, underHome)
}

// tempsUnder returns the parent of this user's private temp folders.
func tempsUnder(root string) string {
	return filepath.Join(fspath.Real(root), "deadbolt-"+strconv.Itoa(os.Getuid()))
}

func (d Dirs) tempRoot() string {
	if dir := d.Getenv("TMPDIR"); filepath.IsAbs(dir) && !isDefaultOnMacOS(dir) {
		if info, err := fspath.Stat(dir); err == nil && info.IsDir() {
			return dir
		}
	}
	return "/tmp"
}

// isDefaultOnMacOS knows a TMPDIR that the user has not chosen, and that is too long:
// a private folder under it leaves 16 bytes for the name of a socket.
func isDefaultOnMacOS(temp string) bool {
	is, _ := filepath.Match("/var/folders/*/*/T", strings.TrimPrefix(filepath.Clean(temp), "/private")) // the pattern is well formed
	return is
}
