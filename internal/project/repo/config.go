package repo

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/deadbolt-sandbox/deadbolt/internal/base/fspath"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/gitrules"
)

// Disk reads git's files from the real file system, with "~" standing for home.
func Disk(home string) gitrules.Disk {
	return gitrules.Disk{Read: readSmall, Folders: fspath.Subfolders, Real: fspath.Real, Home: home}
}

// UserConfig follows the config that counts in every repository: the system's,
// the user's and the environment's. It also returns the files that it started
// from. Those in the usual places count even where a variable names others, since
// the user's next shell may not have that variable.
func UserConfig(home, dir string, usual []string, getenv func(string) string) (sources gitrules.Sources, files []string) {
	d := Disk(home)
	files = append(slices.Clip(usual), "/etc/gitconfig")
	for _, bin := range filepath.SplitList(getenv("PATH")) {
		if git := filepath.Join(bin, "git"); filepath.IsAbs(bin) && mayExist(bin, "git") {
			// Homebrew's git is a link into its cellar, and reads the file beside the link.
			d.Prefix = filepath.Dir(filepath.Dir(fspath.Real(git)))
			for _, prefix := range [...]string{d.Prefix, filepath.Dir(bin)} {
				if prefix != "/" && prefix != "/usr" {
					files = append(files, prefix+"/etc/gitconfig")
				}
			}
			break
		}
	}
	for _, variable := range [...]string{"GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"} {
		if file := getenv(variable); file != "" && file != os.DevNull {
			files = append(files, gitrules.From(dir, file))
		}
	}
	files = slices.Compact(files)
	sources = d.Follow(files...)
	d.FollowEnv(&sources, getenv)
	return sources, files
}

// ObeyedRules protects what the config of a work tree makes live, and the
// files that its hooks link to. The paths are not resolved.
func ObeyedRules(w gitrules.WorkTree, user policy.Git) []policy.PathRule {
	var rules []policy.PathRule
	protect := func(path, why string) {
		if path != os.DevNull {
			rules = append(rules, policy.PathRule{Base: path, Role: policy.RoleName, Source: policy.Source{Key: why}})
		}
	}
	var folders []string
	if w.Common != "" {
		folders = append(folders, w.Common+"/hooks")
	}
	for _, o := range Disk(user.Home).Obeys(w, user.Inherited) {
		if protect(o.Path, o.Why()); o.Hooks {
			folders = append(folders, o.Path)
		}
	}
	for _, dir := range folders {
		entries, _ := fspath.List(dir) // the folder itself is protected in any case
		for _, e := range entries {
			if e.Type == fs.ModeSymlink {
				protect(dir+"/"+e.Name, "a git hook links to it")
			}
		}
	}
	return rules
}
