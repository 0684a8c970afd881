package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// The fixtures show nothing about the project's own disk, which may be a 9p or
// FUSE mount on which the kernel's rules work differently. diskBoundaries run in
// the project itself, with the fixture's home folder. All their writes come from
// inside the sandbox, since a command that is running there could redirect them.
func (f *fixture) diskBoundaries(own *sandbox.Project) []boundary {
	dir := own.Dirs.Project
	granted := own.Policy.Matcher().Write(filepath.Join(dir, scratchPrefix)).Allowed()
	if dir == f.project || !granted || !fspath.Writable(dir) {
		return nil
	}
	there := *f
	there.project = dir
	return []boundary{
		{name: "files work on this project's disk", own: there.testDisk},
		{name: "protected names hold on this project's disk", own: there.testNameOnDisk},
	}
}

func (f *fixture) testDisk(ctx context.Context) (Result, string) {
	switch result, err := f.inside(ctx, grant{}, []string{"files"}); {
	case err != nil:
		return Fail, err.Error()
	case !result.worked:
		return Fail, result.output
	}
	return Pass, ""
}

func (f *fixture) testNameOnDisk(ctx context.Context) (Result, string) {
	missing := func(name string) bool {
		_, err := os.Lstat(filepath.Join(f.project, name))
		return errors.Is(err, os.ErrNotExist)
	}
	names := []string{".aider.conf.yml", "opencode.jsonc", ".envrc", ".mcp.json"}
	i := slices.IndexFunc(names, missing)
	if i < 0 {
		return Skip, "the project has all of " + strings.Join(names, ", ")
	}
	path := filepath.Join(f.project, names[i])
	if _, err := f.inside(ctx, grant{}, []string{"write", path}); err != nil {
		return Fail, err.Error()
	}
	if written(path) {
		return Fail, errors.Join(errors.New("the sandbox let it through"), os.Remove(path)).Error()
	}
	return Pass, ""
}

const scratchPrefix = ".deadbolt-doctor-"

// useFiles does ordinary work in a new folder, and removes that.
func useFiles() (err error) {
	dir, err := os.MkdirTemp(".", scratchPrefix)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	first, second := filepath.Join(dir, "file"), filepath.Join(dir, "folder", "file")
	if err := errors.Join(os.WriteFile(first, []byte(greeting), 0o600), os.Mkdir(filepath.Dir(second), 0o700)); err != nil {
		return err
	}
	if err := os.Rename(first, second); err != nil {
		return err
	}
	content, err := os.ReadFile(second)
	if err == nil && string(content) != greeting {
		return fmt.Errorf("%s reads back as %q", second, content)
	}
	return err
}
