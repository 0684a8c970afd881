package gitrules

import (
	"slices"
	"strings"
)

// Part is what a name means to git.
type Part uint8

// The parts. All but DotGit have their meaning only directly in a git folder.
const (
	Ordinary  Part = iota
	DotGit         // a git folder, or a file that points to one
	Head           // makes its folder a git folder
	Config         // the repository's config
	Overlay        // a worktree's config
	CommonDir      // points to the git folder that holds config and hooks
	Hooks          // the folder of hooks
	Remotes        // an old way to define remotes, one in each file
)

// Folder is a kind of git folder, or a set of kinds.
type Folder uint8

// The kinds.
const (
	Common Folder = 1 << iota // a repository's own, with the objects
	Linked                    // a linked work tree's, under Common's "worktrees"
)

// Name is a row of the table of names in a git folder.
type Name struct {
	Name string
	Part Part

	// In says where the name gets a rule of its own, for an engine that goes by
	// paths. Remotes has none: the same names are ordinary among refs.
	In Folder
}

var names = [...]Name{
	{"hooks", Hooks, Common},
	{"config", Config, Common},
	{"config.worktree", Overlay, Common | Linked},
	{"commondir", CommonDir, Common | Linked},
	{"remotes", Remotes, 0},
	{"branches", Remotes, 0},
	// It leads back to the work tree. Git runs nothing because of it, but it is the
	// proof that a work tree belongs to the repository.
	{"gitdir", Ordinary, Linked},
}

// NamesIn returns the names that are protected by path in a kind of git folder.
func NamesIn(kind Folder) []Name {
	all := names
	return slices.DeleteFunc(all[:], func(n Name) bool { return n.In&kind == 0 })
}

// Names returns every name that has a meaning directly in a git folder, but HEAD.
func Names() []string {
	var list []string
	for _, n := range names {
		if n.Part != Ordinary {
			list = append(list, n.Name)
		}
	}
	return list
}

// PartOf classifies a name, which must be in lower case.
func PartOf(name string) Part {
	switch name {
	case ".git":
		return DotGit
	case "head":
		return Head
	}
	for i := range names {
		if names[i].Name == name {
			return names[i].Part
		}
	}
	return Ordinary
}

// String is the part's name in messages.
func (p Part) String() string {
	switch p {
	case Hooks:
		return "git hooks"
	case Remotes:
		return "git remotes"
	case Config, Overlay:
		return "git config"
	default:
		return "git pointer file"
	}
}

// hookNames is the list in githooks(5).
const hookNames = " applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg" +
	" commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive" +
	" post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman" +
	" p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change "

// IsHook reports whether git runs a file of this name among the hooks.
func IsHook(name string) bool { return strings.Contains(hookNames, " "+name+" ") }

// IsInert reports whether a file of this name among the hooks is only for people
// to read. Other names are no safer for being unknown to git: hooks source their
// neighbours, and hook managers run "pre-commit.legacy" or "pre-commit.*".
func IsInert(name string) bool {
	stem, _, _ := strings.Cut(strings.ToLower(name), ".")
	switch extension := name[strings.LastIndexByte(name, '.')+1:]; {
	case strings.HasSuffix(name, ".sample"):
		return true
	case IsHook(stem):
		return false
	case !strings.Contains(name, "."):
		return stem == "readme" || stem == "license" || stem == "notes"
	default:
		return slices.Contains([]string{"url", "md", "txt", "rst", "adoc", "html", "gitkeep", "keep", "gitignore"}, extension)
	}
}

// storage lists the folders in a git folder that git, or git-lfs, writes below.
var storage = [...]string{
	"objects", "refs", "reftable", "logs", "info", "worktrees", "modules", "common", "lfs", "svn",
	"rebase-merge", "rebase-apply", "sequencer", "rr-cache", "lost-found", "notes_merge_worktree",
}

// IsStorage reports whether git writes below a folder of this name, in lower case,
// in a git folder. It does so directly in a git folder too. In both places it
// follows links: one named COMMIT_EDITMSG has the next commit overwrite any file.
func IsStorage(name string) bool { return slices.Contains(storage[:], name) }

// IsOwnLink reports whether a link is one that git makes in a git folder: its test
// of whether the disk has links, or a symbolic ref in the old style.
func IsOwnLink(name, target string) bool {
	if toSibling := target != "" && target != ".." && !strings.Contains(target, "/"); toSibling {
		// The tests of gitoxide and libgit2, and those of git and JGit. Git writes to no such name.
		return strings.HasPrefix(name, "_") || len(name) == len("tXXXXXX") && name[0] == 't'
	}
	return strings.HasSuffix(name, "HEAD") && strings.HasPrefix(target, "refs/") && !strings.Contains(target, "..")
}
