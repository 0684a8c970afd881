// Package toolenv shapes the environment of a sandboxed command. It withholds
// credentials, and tells build tools where their caches are. The user's real ones
// hold code that the host will run, and must not be written. So a tool keeps to its
// usual folder where that is a layer, and gets a private one otherwise.
package toolenv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
)

// Result is what one run adds to its sandbox.
type Result struct {
	// Env holds assignments that replace those of the same name.
	Env []string

	// Replace maps a configuration file to its content without the secrets,
	// for tools that cannot be pointed at a copy.
	Replace map[string][]byte

	// Hide holds DenyRead rules for the files whose tool is pointed at a copy.
	Hide []policy.PathRule
}

// Prepare returns what holds on every engine; Caches adds the rest. s.Cache must
// exist, and p must have its built-in rules. Both run before every command, so they
// start no process and write only what changed.
func Prepare(s project.Dirs, p *policy.Policy) (Result, error) {
	return prepare(s, p, project.AccountHome())
}

func prepare(s project.Dirs, p *policy.Policy, accountHome string) (Result, error) {
	return build(s, p, Filter(s.Env, p), func(b *builder) {
		b.general()
		b.javaTemp()
		b.standInForStores()
		b.withoutSystemGitConfig()
		b.blankProxies()
		b.redactConfigs(accountHome)
	})
}

func build(s project.Dirs, p *policy.Policy, env []string, steps func(*builder)) (Result, error) {
	if _, err := fspath.Stat(s.Cache); err != nil {
		return Result{}, fmt.Errorf("open the tool caches in %s: %w", s.Cache, err)
	}
	b := &builder{dirs: s, policy: p, matcher: sync.OnceValue(p.Matcher), env: env, cache: cache(s.Cache)}
	steps(b)
	if err := errors.Join(b.errs...); err != nil {
		return Result{}, fmt.Errorf("prepare the tool caches in %s (which may be deleted): %w", s.Cache, err)
	}
	return b.result, nil
}

// builder collects a Result.
type builder struct {
	dirs    project.Dirs
	policy  *policy.Policy
	matcher func() *policy.Matcher
	paths   fspath.Resolver
	env     []string // filtered, so that extending a variable brings no secret back
	cache   cache
	result  Result
	errs    []error
}

func (b *builder) check(err error) {
	if err != nil {
		b.errs = append(b.errs, err)
	}
}

// get returns what the command would see in a variable so far.
func (b *builder) get(name string) string {
	for _, env := range [...][]string{b.result.Env, b.env} {
		for _, assignment := range slices.Backward(env) {
			if key, value, _ := strings.Cut(assignment, "="); key == name {
				return value
			}
		}
	}
	return ""
}

func (b *builder) set(name, value string) {
	prefix := name + "="
	b.result.Env = slices.DeleteFunc(b.result.Env, func(a string) bool { return strings.HasPrefix(a, prefix) })
	b.result.Env = append(b.result.Env, prefix+value)
}

// prefer sets a variable unless the user has.
func (b *builder) prefer(name, value string) {
	if b.get(name) == "" {
		b.set(name, value)
	}
}

// extend adds a word to a variable of options.
func (b *builder) extend(name, option string) {
	b.set(name, strings.TrimSpace(b.get(name)+" "+option))
}

func (b *builder) replace(path string, content []byte) {
	if b.result.Replace == nil {
		b.result.Replace = map[string][]byte{}
	}
	b.result.Replace[path] = content
}

// private returns the absolute path of name in the private cache.
func (b *builder) private(name string) string { return filepath.Join(b.dirs.Cache, name) }

// mirrorOnPath makes what a tool installs into the private folder runnable,
// if what it installs into the real one is.
func (b *builder) mirrorOnPath(realBin, privateBin string) {
	path := b.get("PATH")
	if slices.Contains(filepath.SplitList(path), realBin) && !strings.Contains(privateBin, ":") {
		b.set("PATH", path+":"+privateBin)
	}
}

func (b *builder) inProject(name string) bool { return exists(filepath.Join(b.dirs.Project, name)) }

func exists(path string) bool {
	_, err := fspath.Stat(path)
	return err == nil
}

func (b *builder) general() {
	temp := b.dirs.Temp
	b.set("TMPDIR", temp)
	b.set("TMPPREFIX", filepath.Join(temp, "zsh")) // here-documents
	b.set("TMUX_TMPDIR", temp)
	for _, name := range [...]string{"TMP", "TEMP", "TEMPDIR"} {
		if b.get(name) != "" {
			b.set(name, temp)
		}
	}
	if os.Geteuid() == 0 {
		// As root, tar restores owners, which takes a capability.
		b.extend("TAR_OPTIONS", "--no-same-owner")
	}
}
