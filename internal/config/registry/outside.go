package registry

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

const toolTimeout = time.Minute

// outside runs a tool where no sandboxed command has had a say.
type outside struct {
	tainted []string // folders that a command can write
	path    []string
	env     []string
}

func newOutside(s project.Site, writable []string) outside {
	var o outside
	for _, dir := range append([]string{s.Project, s.Temp, s.Cache}, writable...) {
		if dir != "" && !policy.Within(s.Home, dir) { // a project at or above home is read-only
			o.tainted = append(o.tainted, dir)
		}
	}
	// An active virtual environment and `npm run` both put the project in PATH.
	o.path = slices.DeleteFunc(filepath.SplitList(s.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || o.isTainted(dir)
	})
	underNPM := s.Getenv("npm_lifecycle_event") != ""
	for _, entry := range s.Env {
		name, value, _ := strings.Cut(entry, "=")
		fromProject := underNPM && strings.HasPrefix(name, "npm_config_") // copied from its .npmrc
		if !fromProject && !slices.ContainsFunc(strings.FieldsFunc(value, isSeparator), o.isTainted) {
			o.env = append(o.env, entry)
		}
	}
	o.env = append(o.env, "PATH="+strings.Join(o.path, string(filepath.ListSeparator)), "GOTOOLCHAIN=local", "COLUMNS=1000")
	return o
}

// isSeparator splits the paths out of values such as "--require=/a/b" and "/a:/b".
func isSeparator(r rune) bool { return r == ':' || r == '=' }

// isTainted reports whether text names a tainted place, as written or through links.
func (o outside) isTainted(text string) bool {
	resolved := text
	if filepath.IsAbs(text) {
		resolved = fspath.Real(text)
	}
	return slices.ContainsFunc(o.tainted, func(dir string) bool {
		return policy.Within(resolved, dir) || policy.Within(text, dir) || strings.Contains(text, " "+dir+"/")
	})
}

// run returns the output of the first of the named programs that is installed.
func (o outside) run(ctx context.Context, names []string, args ...string) (string, error) {
	program := o.find(names)
	if program == "" {
		return "", fmt.Errorf("%s is not installed outside the project", names[0])
	}
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	// Tools look for a project's configuration in their folder and above it.
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = "/", o.env, &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		first, _, _ := strings.Cut(strings.TrimSpace(stderr.String()), "\n")
		return "", fmt.Errorf("%s: %w: %q", program, err, first)
	}
	return string(out), nil
}

func (o outside) find(names []string) string {
	for _, name := range names {
		for _, dir := range o.path {
			if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil && !o.isTainted(program) {
				return program
			}
		}
	}
	return ""
}
