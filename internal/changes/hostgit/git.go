// Package hostgit runs the user's git outside the sandbox, on a repository that
// sandboxed commands can write. Nothing that git says about it is to be believed:
// such a command can rewrite any object, and Objects checks each against its ID.
package hostgit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// patience ends a git that waits, as it does for a FIFO in the place of an object.
const patience = 20 * time.Second

// Git is the first git on PATH that sandboxed commands cannot have planted.
type Git struct{ path func() (string, error) }

// Find does no work until git is needed.
func Find(s project.Dirs, rules *policy.Matcher) Git {
	return Git{sync.OnceValues(func() (string, error) {
		for _, dir := range append(filepath.SplitList(s.Getenv("PATH")), "/usr/bin") {
			if !filepath.IsAbs(dir) {
				continue
			}
			path, links := new(fspath.Resolver).Resolve(filepath.Join(dir, "git"))
			planted := slices.ContainsFunc(append(links, path), rules.Granted)
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 && !planted {
				return path, nil
			}
		}
		return "", errors.New("there is no git on PATH outside the writable folders")
	})}
}

// command reads no configuration but the repository's, fetches no missing object
// and obeys no replacement. gitDir is empty for a command that needs none.
func (g Git) command(ctx context.Context, gitDir string, args ...string) (*exec.Cmd, error) {
	path, err := g.path()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path, append([]string{"-c", "core.fsmonitor=false", "-c", "core.commitGraph=false"}, args...)...)
	cmd.Args[0], cmd.Dir, cmd.WaitDelay = "git", "/", time.Second
	cmd.Env = []string{
		"PATH=/usr/bin:/bin", "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=", "GIT_NO_REPLACE_OBJECTS=1", "GIT_GRAFT_FILE=" + os.DevNull + "/none",
	}
	if gitDir != "" {
		cmd.Env = append(cmd.Env, "GIT_DIR="+gitDir)
	}
	return cmd, nil
}

// Output runs git with the given standard input.
func (g Git) Output(gitDir, input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd, err := g.command(ctx, gitDir, args...)
	if err != nil {
		return "", err
	}
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("git %s: %w: %q", args[0], err, bytes.TrimSpace(exit.Stderr))
	}
	return string(out), err
}
