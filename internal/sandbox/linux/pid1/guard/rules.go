//go:build linux

package guard

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// rules is the policy, arranged for the guard's questions.
type rules struct {
	exact *policy.Matcher

	// folded holds the rules in folded spelling. Where it agrees with exact,
	// which is nearly always, it does not matter whether the disk folds case.
	folded  *policy.Matcher
	folding func() *policy.Matcher
	folds   func(dir string) bool

	// repository holds the protections of the repositories that were known at the
	// start. The matchers lack them, since the guard allows harmless changes.
	repository []foldedRule

	closed   []policy.PathRule          // every rule that closes a path
	holders  map[string]bool            // the folded paths that have such a rule's base at or below them
	patterns []pattern                  // the globs among them
	opened   []policy.PathRule          // the rules that can lift a protection
	roots    map[string]bool            // each writable folder: is it guarded?
	obeyed   map[string]policy.PathRule // the names that are protected at the top of a root

	lastPlain atomic.Pointer[string] // the widest plain folder around the one last asked about
}

type foldedRule struct {
	policy.PathRule
	folded string // its base
}

func newRules(c Config) *rules {
	files := c.Files
	r := &rules{
		folds:   foldsCase,
		closed:  slices.Concat(files.Protect, files.DenyWrite, files.DenyRead),
		opened:  slices.Concat(files.Unprotect, files.AllowWrite),
		holders: map[string]bool{},
		roots:   map[string]bool{"/dev": false, "/proc": false},
		obeyed:  map[string]policy.PathRule{},
	}
	for _, root := range c.Guarded {
		r.roots[root] = true
	}
	for _, root := range c.Native {
		r.roots[root] = false
	}
	for _, rule := range r.closed {
		base := fold(rule.Base)
		if rule.Glob == "" {
			base = policy.Parent(base)
		}
		for ; !r.holders[base]; base = policy.Parent(base) {
			r.holders[base] = true
		}
		r.patterns = append(r.patterns, patternsOf(rule)...)
	}
	files.Protect = nil
	for _, rule := range c.Files.Protect {
		switch rule.Role {
		case policy.RoleGitHooks, policy.RoleGitConfig, policy.RoleGitPointer:
			if rule.Glob == "" {
				r.repository = append(r.repository, foldedRule{rule, fold(rule.Base)})
				continue
			}
		case policy.RoleName:
			if dir := policy.Parent(rule.Base); r.roots[dir] && rule.Glob == "" && strings.HasPrefix(rule.Base, dir+"/.") {
				r.obeyed[rule.Base[len(dir)+1:]] = rule
			}
		}
		files.Protect = append(files.Protect, rule)
	}
	r.exact = policy.NewMatcher(files, false)
	r.folded = policy.NewMatcher(foldFiles(files), false)
	r.folding = sync.OnceValue(func() *policy.Matcher { return policy.NewMatcher(files, true) })
	return r
}

// write says whether path may be changed, on the disk where it lies.
func (r *rules) write(path string) policy.Verdict {
	v := r.exact.Write(path)
	if r.folded.Write(fold(path)).Allowed() != v.Allowed() && r.folds(policy.Parent(path)) {
		return r.folding().Write(visible(path))
	}
	return v
}

// plain reports whether everything below dir is writable, whatever its name and
// whether or not the disk folds case.
func (r *rules) plain(dir string) bool {
	if top := r.lastPlain.Load(); top != nil && policy.Within(dir, *top) {
		return true
	}
	if r.holders[fold(dir)] {
		return false
	}
	top := dir
	for top != "/" && !r.holders[fold(policy.Parent(top))] {
		top = policy.Parent(top)
	}
	if r.isPlain(top) {
		r.lastPlain.Store(&top)
		return true
	}
	return top != dir && r.isPlain(dir)
}

// isPlain is plain for a folder that has no rule's base at or below it.
func (r *rules) isPlain(dir string) bool {
	folded := fold(dir)
	covers := func(p pattern) bool { return policy.Within(folded, p.base) }
	return !slices.ContainsFunc(r.patterns, covers) && r.exact.Write(dir).Allowed() && r.folded.Write(folded).Allowed()
}

// root returns the narrowest writable folder that holds path, or "".
func (r *rules) root(path string) (root string, guarded bool) {
	for ; ; path = policy.Parent(path) {
		if guarded, ok := r.roots[path]; ok {
			return path, guarded
		}
		if path == "/" {
			return "", false
		}
	}
}

// isKernels reports whether a root holds no ordinary files.
func isKernels(root string) bool { return root == "/dev" || root == "/proc" }

func (r *rules) native(path string) bool {
	root, guarded := r.root(path)
	return root != "" && !guarded
}

// lifted reports whether an exact grant names path, or a folder between it and
// the protected name top.
func (r *rules) lifted(path, top string) bool {
	for ; len(path) >= len(top) && path != "/"; path = policy.Parent(path) {
		if r.exact.Lifted(path) {
			return true
		}
	}
	return false
}

// leadsToGrant reports whether the protected folder dir has something writable
// below it, as .claude has its worktrees.
func (r *rules) leadsToGrant(dir string) bool {
	return slices.ContainsFunc(r.opened, func(rule policy.PathRule) bool {
		return policy.Within(rule.Base, dir) && r.exact.Write(rule.Base).Allowed()
	})
}

// below lists the rules that close something below dir by its literal name.
func (r *rules) below(dir string) []*policy.PathRule {
	key := fold(dir)
	if !r.holders[key] {
		return nil
	}
	var found []*policy.PathRule
	for i, rule := range r.closed {
		if policy.Within(rule.Base, dir) || policy.Within(fold(rule.Base), key) && r.folds(policy.Parent(dir)) {
			found = append(found, &r.closed[i])
		}
	}
	return found
}

// closedBy is the verdict on what a closing rule covers.
func closedBy(rule *policy.PathRule) policy.Verdict {
	if rule.Role == policy.RoleListed {
		return policy.Verdict{Cause: policy.CauseDenied, Rule: rule}
	}
	return policy.Verdict{Cause: policy.CauseProtected, Rule: rule}
}

// fold is policy.Fold, without its copies for a path that is folded already.
func fold(path string) string {
	if !isASCII(path) {
		return policy.Fold(visible(path))
	}
	return strings.ToLower(path)
}

// visible drops the code points that a case-folding disk ignores.
func visible(path string) string {
	return strings.Map(func(c rune) rune {
		if unicode.In(c, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			return -1
		}
		return c
	}, path)
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] > unicode.MaxASCII {
			return false
		}
	}
	return true
}

func foldFiles(f policy.Files) policy.Files {
	for _, list := range [...]*[]policy.PathRule{&f.AllowWrite, &f.DenyWrite, &f.AllowRead, &f.DenyRead, &f.Protect, &f.Unprotect} {
		*list = slices.Clone(*list)
		for i, rule := range *list {
			(*list)[i].Base, (*list)[i].Glob = fold(rule.Base), fold(rule.Glob)
		}
	}
	return f
}

// foldsCase reports whether the folder, or one above it, may ignore letter case.
// Unless the kind of disk is known to say so, it is taken to.
func foldsCase(dir string) bool {
	const casefoldFlag = 0x40000000 // FS_CASEFOLD_FL
	var disk *unix.Fsid
	for ; dir != "/"; dir = policy.Parent(dir) {
		var fs unix.Statfs_t
		if unix.Statfs(dir, &fs) != nil {
			continue
		}
		if disk != nil && *disk != fs.Fsid {
			return false
		}
		disk = &fs.Fsid
		switch uint32(fs.Type) {
		case unix.BTRFS_SUPER_MAGIC, unix.XFS_SUPER_MAGIC:
			return false
		case unix.EXT4_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
			if flags, ok := folderAttributes(dir); !ok || flags&casefoldFlag != 0 {
				return true
			}
		default:
			return true
		}
	}
	return false
}

func folderAttributes(dir string) (flags uint32, ok bool) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		// Of the folders that cannot be listed, only the command's own are suspect.
		return 0, unix.Access(dir, unix.W_OK) != nil
	}
	defer unix.Close(fd)
	// A disk that has no attributes does not have this one.
	flags, _ = unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	return flags, true
}
