package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/config/settings/jsonc"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/state"
	"github.com/deadbolt-sandbox/deadbolt/internal/report"
)

const (
	srtFile   = ".srt-settings.json"
	localFile = ".claude/settings.local.json"
)

// place is where one source of settings is and how to read it.
type place struct {
	path   string
	scope  policy.Scope
	anchor string // the base of relative paths
	inline string // the text itself, in place of a file
	named  bool   // the caller named it, so it must exist; it may be a pipe
	shared bool   // Claude Code reads it too
	srt    bool
}

// findPlaces returns the places to read, and every path that this or a later
// run may obey.
func findPlaces(s project.Dirs, flags Flags, managed string) (places []place, obeyed []string, err error) {
	claude, err := claudeDir(s)
	if err != nil {
		return nil, nil, err
	}
	places = []place{
		userPlace(s, claude, claude, ".claude"),
		userPlace(s, s.Config, filepath.Join(s.Dir("XDG_CONFIG_HOME", ".config"), "deadbolt"), ".config/deadbolt"),
	}
	for _, file := range projectFiles(s) {
		switch i := slices.IndexFunc(places, func(p place) bool { return p.path == file }); {
		case i < 0:
			places = append(places, place{path: file, scope: policy.ScopeProject, anchor: s.Project})
		case places[i].scope == policy.ScopeProject:
			places[i].anchor = s.Project
		default: // in the home folder, the user's file is not also the project's
		}
	}
	named := namedPlaces(s, flags)
	for _, p := range slices.Concat(places, named) {
		if p.inline == "" && !isDescriptor(p.path) {
			obeyed = append(obeyed, p.path)
		}
	}
	// A later run may have another environment, so the defaults count too.
	obeyed = append(obeyed, managed, s.State, filepath.Join(s.Home, ".local/state/deadbolt"),
		filepath.Join(s.Home, ".config/deadbolt/settings.json"), filepath.Join(s.Home, ".claude/settings.json"),
		filepath.Join(s.Home, srtFile))
	slices.Sort(obeyed)
	obeyed = slices.Compact(obeyed)

	if flags.SRT {
		if len(named) == 0 {
			named = []place{{path: filepath.Join(s.Home, srtFile), scope: policy.ScopeUser, anchor: flags.Dir, srt: true}}
		}
		return named, obeyed, nil
	}
	admin, err := managedPlaces(managed)
	places = slices.Concat(places, named, admin)
	for i, p := range places {
		dir := filepath.Dir(p.path)
		places[i].shared = dir == claude || filepath.Base(dir) == ".claude" || p.scope == policy.ScopeManaged
	}
	return places, obeyed, err
}

// userPlace returns the user's file in dir, which the environment spells as
// given. One that the project controls counts as the project's.
func userPlace(s project.Dirs, dir, given, usual string) place {
	const name = "/settings.json"
	p := place{path: filepath.Join(dir, name), scope: policy.ScopeUser, anchor: dir}
	if state.MovedIntoProject(s, filepath.Join(given, name), usual+name) {
		p.scope = policy.ScopeProject
	}
	return p
}

// CheckRereadable fails if another process, or a later call of Load, could read
// something else than this one.
func (f Flags) CheckRereadable(s project.Dirs) error {
	f.Dir = cmp.Or(f.Dir, s.Project)
	for _, p := range namedPlaces(s, f) {
		if p.inline != "" || p.path == os.DevNull {
			continue
		}
		if info, err := fspath.Stat(p.path); isDescriptor(p.path) || err == nil && !info.Mode.IsRegular() {
			return fmt.Errorf("--settings %s: a session reads its settings again and again, so give a regular file, or the JSON itself", report.Quote(p.path))
		}
	}
	return nil
}

func isDescriptor(path string) bool {
	return path == "/dev/stdin" || path == os.DevNull || policy.Within(path, "/dev/fd") || policy.Within(path, "/proc/self/fd")
}

func claudeDir(s project.Dirs) (string, error) {
	switch dir := fspath.ExpandHome(s.Getenv("CLAUDE_CONFIG_DIR"), s.Home); {
	case dir == "":
		return filepath.Join(s.Home, ".claude"), nil
	case filepath.IsAbs(dir):
		return filepath.Clean(dir), nil
	default:
		// It would make a file of whatever project is at hand count as the user's.
		return "", fmt.Errorf("CLAUDE_CONFIG_DIR is %q: set it to an absolute path", dir)
	}
}

// projectFiles lists the project's files, lowest first. Claude Code keeps the
// local file at the top of the main checkout. Every enclosing repository is
// tried, so that a command cannot shed that file by running `git init`.
func projectFiles(s project.Dirs) []string {
	var locals []string
	for dir := s.Project; !policy.Within(s.Home, dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := fspath.Lstat(filepath.Join(dir, ".git")); err == nil {
			locals = append(locals, filepath.Join(dir, localFile))
			if main := mainCheckout(dir, info); main != "" && main != s.Home {
				locals = append(locals, filepath.Join(main, localFile))
			}
		}
	}
	slices.Reverse(locals)
	files := []string{filepath.Join(s.Project, ".claude/settings.json")}
	for _, file := range append(locals, filepath.Join(s.Project, localFile)) {
		if !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return append(files, filepath.Join(s.Project, ".deadbolt/settings.json"))
}

// mainCheckout returns the checkout that the linked worktree dir belongs to, or "".
func mainCheckout(dir string, dotGit fspath.Info) string {
	if !dotGit.Mode.IsRegular() {
		return ""
	}
	data, err := readFile(filepath.Join(dir, ".git"), false)
	gitDir, _ := gitrules.Target(gitrules.DotGit, data)
	if err != nil || gitDir == "" {
		return ""
	}
	main, isLinked := strings.CutSuffix(filepath.Dir(absolute(gitDir, dir)), "/.git/worktrees")
	if !isLinked {
		return ""
	}
	return main
}

func namedPlaces(s project.Dirs, flags Flags) []place {
	var places []place
	for _, arg := range flags.Settings {
		p := place{scope: policy.ScopeFlag, anchor: flags.Dir, named: true, srt: flags.SRT}
		if strings.HasPrefix(strings.TrimSpace(arg), "{") {
			p.path, p.inline = "--settings", arg
		} else {
			p.path = absolute(fspath.ExpandHome(arg, s.Home), flags.Dir)
			if !flags.SRT && !isDescriptor(p.path) {
				p.anchor = anchorOf(p.path)
			}
		}
		places = append(places, p)
	}
	return places
}

// anchorOf gives a named file's folder. A project's file means the same when
// it is named as when it is found.
func anchorOf(file string) string {
	dir := filepath.Dir(file)
	if filepath.Base(dir) == ".deadbolt" {
		return filepath.Dir(dir)
	}
	return dir
}

func managedPlaces(dir string) ([]place, error) {
	places := []place{{path: filepath.Join(dir, "managed-settings.json"), scope: policy.ScopeManaged, anchor: dir}}
	dropIns := filepath.Join(dir, "managed-settings.d")
	entries, err := fspath.List(dropIns)
	if err != nil && !absent(err) {
		return nil, unreadable(dropIns, policy.ScopeManaged, err)
	}
	for _, entry := range entries {
		if name := entry.Name; strings.HasSuffix(name, ".json") && name[0] != '.' {
			places = append(places, place{path: filepath.Join(dropIns, name), scope: policy.ScopeManaged, anchor: dir})
		}
	}
	return places, nil
}

func absolute(path, dir string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }

func unreadable(path string, scope policy.Scope, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return &Error{policy.Source{Scope: scope, File: path}, "cannot read the settings: " + err.Error()}
}

// readFile reads one byte past the size limit at most. A file that was only
// found must be a plain one: a project could plant a FIFO and stall every run.
func readFile(path string, named bool) ([]byte, error) {
	const limit = jsonc.MaxSize + 1
	info, err := fspath.Stat(path)
	switch special := err == nil && !info.Mode.IsRegular(); {
	case absent(err):
		return nil, err
	case special && named:
		return readPipe(path, limit)
	case special && isPlaceholder(path, info):
		return nil, fs.ErrNotExist
	}
	return fspath.Read(path, limit)
}

func readPipe(path string, limit int64) ([]byte, error) {
	fspath.Unrepeatable()
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}

// isPlaceholder recognises what a running sandbox puts in the place of a
// protected file that does not exist.
func isPlaceholder(path string, info fspath.Info) bool {
	if info.IsDir() {
		names, err := fspath.SomeNames(path, 1)
		return len(names) == 0 && (err == nil || absent(err))
	}
	null, err := fspath.Stat(os.DevNull)
	return err == nil && info.SameFile(null)
}
