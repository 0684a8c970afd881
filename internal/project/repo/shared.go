package repo

import (
	"cmp"
	"io/fs"
	"strings"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// Checkouts returns the top of the work tree that holds dir, and the main
// checkout, which stands for the whole repository. A bare repository stands for
// itself. Both are dir unless it is in a repository that is one project's: one
// that holds the home folder, or lies in a folder such as /tmp, spans many.
func Checkouts(dir, home string) (top, main string) {
	r, ok := Find(dir)
	if !ok || r.Doubt != nil || !r.Usable() {
		return dir, dir
	}
	main = r.Top
	if r.GitDir != r.Common {
		var usual bool
		if main, usual = strings.CutSuffix(r.Common, "/.git"); !usual {
			main = cmp.Or(Disk("").NamedWorkTree(r.Common), r.Common)
		}
	}
	for _, folder := range [...]string{r.Top, main} {
		info, err := fspath.Stat(folder)
		if err != nil || info.Mode&fs.ModeSticky != 0 || policy.Within(home, folder) {
			return dir, dir
		}
	}
	return r.Top, main
}
