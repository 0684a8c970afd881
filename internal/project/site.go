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

// Site holds absolute paths with their links resolved. Only Project is known
// to exist.
type Site struct {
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
func Find(dir string, env []string) (Site, error) {
	s := Site{Env: env}
	project, err := filepath.Abs(dir)
	if err == nil {
		s.Project, err = filepath.EvalSymlinks(project)
	}
	if err != nil {
		return Site{}, fmt.Errorf("find the project folder: %w", err)
	}
	home, err := homeDir(s.Getenv("HOME"))
	if err != nil {
		return Site{}, err
	}
	s.Home = fspath.Real(home)
	s.Config = fspath.Real(filepath.Join(s.Dir("XDG_CONFIG_HOME", ".config"), "deadbolt"))
	s.State = fspath.Real(filepath.Join(s.Dir("XDG_STATE_HOME", ".local/state"), "deadbolt"))
	// The last two names are not resolved: a link there is refused, not followed.
	s.Cache = filepath.Join(fspath.Real(s.Dir("XDG_CACHE_HOME", ".cache")), "deadbolt", s.ID())
	s.Temp = filepath.Join(tempsUnder(s.tempRoot()), s.ID())
	// Containers and services often have a home folder that cannot be written.
	if !filepath.IsAbs(s.Getenv("XDG_CACHE_HOME")) && !fspath.Writable(filepath.Dir(s.Cache)) {
		s.Cache = filepath.Join(filepath.Dir(s.Temp)+"-cache", s.ID())
	}
	return s, nil
}

// ID names the project in deadbolt's own folders. It is short because the path
// of a Unix socket under $TMPDIR has to fit in about 100 bytes.
func (s Site) ID() string {
	sum := sha256.Sum256([]byte(s.Project))
	return hex.EncodeToString(sum[:8])
}

// Getenv returns a variable of Env; the last assignment wins, as in os/exec.
func (s Site) Getenv(name string) string {
	for i := len(s.Env) - 1; i >= 0; i-- {
		if key, value, ok := strings.Cut(s.Env[i], "="); ok && key == name {
			return value
		}
	}
	return ""
}

// Dir returns the absolute path in the variable name, or else the default
// under the home folder.
func (s Site) Dir(name, underHome string) string {
	if dir := s.Getenv(name); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return filepath.Join(s.Home, underHome)
}

// tempsUnder returns the parent of this user's private temp folders.
func tempsUnder(root string) string {
	return filepath.Join(fspath.Real(root), "deadbolt-"+strconv.Itoa(os.Getuid()))
}

func (s Site) tempRoot() string {
	if dir := s.Getenv("TMPDIR"); filepath.IsAbs(dir) {
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			return dir
		}
	}
	return "/tmp"
}
