package approve

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// searchPath looks for programs that a sandboxed command cannot have planted.
// PATH often holds folders of the project, such as node_modules/.bin.
type searchPath struct {
	granted func(path string) bool
	links   fspath.Resolver
	folders []string
}

func newSearchPath(p *policy.Policy, path string) *searchPath {
	if path == "" {
		path = "/usr/local/bin:/usr/bin:/bin"
	}
	return &searchPath{granted: p.Grants(), folders: filepath.SplitList(path)}
}

// tainted reports whether the sandbox can change what the path leads to.
func (s *searchPath) tainted(path string) bool {
	if !filepath.IsAbs(path) {
		return true
	}
	resolved, links := s.links.Resolve(path)
	return slices.ContainsFunc(append(links, resolved), s.granted)
}

// clean returns PATH without the tainted folders.
func (s *searchPath) clean() string {
	var kept []string
	for _, folder := range s.folders {
		if !s.tainted(folder) {
			kept = append(kept, folder)
		}
	}
	if len(kept) == 0 {
		// An empty PATH would mean the working directory.
		return os.DevNull
	}
	return strings.Join(kept, ":")
}

// find returns what name means under the clean PATH, or failing that under the
// whole of it. It is empty for a builtin or a missing program.
func (s *searchPath) find(name, dir string) string {
	if strings.Contains(name, "/") {
		return absolute(name, dir)
	}
	fallback := ""
	for _, folder := range s.folders {
		path := absolute(filepath.Join(folder, name), dir)
		switch {
		case !executable(path):
		case !s.tainted(folder):
			return path
		case fallback == "":
			fallback = path
		}
	}
	return fallback
}

func absolute(path, dir string) string {
	if filepath.IsAbs(path) {
		return path
	}
	// Not Join: it would drop "link/.." before the link is resolved.
	return dir + "/" + path
}

func executable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// editable wants the rules to cover both a path and where its links lead.
func editable(rules *policy.Commands, path string) bool {
	return rules.AllowsEdit(filepath.Clean(path)) && rules.AllowsEdit(fspath.Real(path))
}
