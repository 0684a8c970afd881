//go:build linux || darwin

package unseen

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
	"github.com/deadbolt-sandbox/deadbolt/internal/project"
	"github.com/deadbolt-sandbox/deadbolt/internal/project/repo"
)

// Settings returns the variables that have a command's git ignore the hidden files, and
// the files in the private cache folder that they name. s.Env is the command's.
func Settings(s project.Dirs, p *policy.Policy, repositories []Repository) (env []string, files map[string][]byte) {
	if len(repositories) == 0 {
		return nil, nil
	}
	files = map[string][]byte{}
	add := func(content string) string {
		sum := sha256.Sum256([]byte(content))
		name := "config/git/" + hex.EncodeToString(sum[:8])
		files[name] = []byte(content)
		return s.Cache + "/" + name
	}
	count, _ := strconv.Atoi(s.Getenv("GIT_CONFIG_COUNT")) // unset means none
	for _, r := range repositories {
		ignored, ok := usersExcludes(s, p, r)
		if !ok {
			continue
		}
		for _, path := range r.Paths {
			if !strings.ContainsAny(path, "\r\n") {
				ignored += "/" + escapePattern(path) + "\n"
			}
		}
		// In a sparse checkout git would take the mark off a file that is there.
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(add(ignored))
		config := add("[core]\n\texcludesFile = \"" + quoted + "\"\n[sparse]\n\texpectFilesOutsideOfPatterns = true\n")
		if !strings.Contains(r.GitDir, "\n") {
			env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=includeIf.gitdir:%s.path", count, escapePattern(r.GitDir)),
				fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, config))
			count++
		}
	}
	return append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(count)), files
}

func escapePattern(path string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `).Replace(path)
}

// usersExcludes returns the patterns of the file whose place ours takes.
func usersExcludes(s project.Dirs, p *policy.Policy, r Repository) (patterns string, ok bool) {
	xdg := s.Dir("XDG_CONFIG_HOME", ".config") + "/git"
	global := []string{xdg + "/config", s.Home + "/.gitconfig"}
	if file := s.Getenv("GIT_CONFIG_GLOBAL"); file != "" {
		global = []string{file}
	}
	named := repo.Disk(s.Home).Value("core.excludesfile", slices.Concat([]string{"/etc/gitconfig"}, global, []string{r.Common + "/config"})...)
	// A command can set that key, and must not learn a hidden file by it.
	file, links := new(fspath.Resolver).Resolve(gitrules.From(r.Top, cmp.Or(named, xdg+"/ignore")))
	if hides(p, p.Matcher(), file) || policy.Within(file, "/proc") || policy.Within(file, "/dev") {
		return "", true
	}
	if _, exists := fspath.Type(file); !exists {
		return "", true
	} else if slices.ContainsFunc(append(links, file), p.Grants()) {
		return "", false
	}
	content, _ := fspath.ReadSmall(file) // git, too, does without
	return string(content) + "\n", true
}
