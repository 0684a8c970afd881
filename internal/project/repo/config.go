package repo

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// workTreeOf returns the work tree that a git folder's config names, if any.
func workTreeOf(gitDir string) string {
	named := gitrules.Values(readSmall(filepath.Join(gitDir, "config")))["core.worktree"]
	if len(named) == 0 {
		return ""
	}
	return relativeTo(gitDir, named[len(named)-1])
}

// Indirect follows the repository's config and the user's, and returns the
// folders that they make live hooks and the files that they include. An include
// counts whatever its condition, which may come to hold later.
func (r Repo) Indirect(home string, userConfigs []string) (hooks, includes []string) {
	const mostFiles = 200
	absolute := func(dir, p string) string {
		if rest, ok := strings.CutPrefix(p, "~/"); ok {
			return filepath.Join(home, rest)
		} else if filepath.IsAbs(p) {
			return filepath.Clean(p)
		}
		return filepath.Join(dir, p)
	}
	files := append(slices.Clip(userConfigs), filepath.Join(r.Common, "config"), filepath.Join(r.GitDir, "config.worktree"))
	first := len(files)
	for i := 0; i < min(len(files), mostFiles); i++ {
		for key, values := range gitrules.Values(readSmall(files[i])) {
			include := key == "include.path" || strings.HasPrefix(key, "includeif.") && strings.HasSuffix(key, ".path")
			for _, value := range values {
				if key == "core.hookspath" && value != "" {
					hooks = append(hooks, absolute(r.Top, value))
				} else if include && value != "" && !slices.Contains(files, absolute(filepath.Dir(files[i]), value)) {
					files = append(files, absolute(filepath.Dir(files[i]), value))
				}
			}
		}
	}
	return hooks, files[first:]
}
