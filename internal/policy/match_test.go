package policy

import (
	"fmt"
	"strings"
	"testing"
)

// rule reads "/base" or "/base|glob".
func rule(text string, role Role, scope Scope) PathRule {
	base, glob, _ := strings.Cut(text, "|")
	return PathRule{Base: base, Glob: glob, Role: role, Source: Source{Scope: scope}}
}

func listed(texts ...string) []PathRule {
	var rules []PathRule
	for _, text := range texts {
		rules = append(rules, rule(text, RoleListed, ScopeUser))
	}
	return rules
}

func TestMatcher(t *testing.T) {
	project := rule("/h/p", RoleProject, ScopeBuiltIn)
	store := []PathRule{rule("/h/.kube", RoleCredential, ScopeBuiltIn)}
	own := rule("/h/p/.deadbolt", RoleOwn, ScopeBuiltIn)
	own.Final = true
	protect := []PathRule{rule("/h/p/.claude", RoleName, ScopeBuiltIn), own}
	sealed := listed("/h/s")
	sealed[0].Final = true

	for name, test := range map[string]struct {
		files Files
		want  map[string]Cause
	}{
		"only the granted folder is writable": {
			Files{AllowWrite: []PathRule{project}},
			map[string]Cause{"/h/p": CauseNone, "/h/p/a/b": CauseNone, "/h/pp": CauseOutside, "/h": CauseOutside, "/": CauseOutside},
		},
		"denyWrite beats a narrower grant": {
			Files{AllowWrite: listed("/h/p", "/h/p/a/b"), DenyWrite: listed("/h/p/a", "/h/p|**/*.lock")},
			map[string]Cause{"/h/p/a/b": CauseDenied, "/h/p/x/y.lock": CauseDenied, "/h/p/y.lock/z": CauseDenied, "/h/p/y": CauseNone},
		},
		"the narrower read rule wins, and a tie denies": {
			Files{DenyRead: listed("/h", "/h/a/b", "/h/t"), AllowRead: listed("/h/a", "/h/t")},
			map[string]Cause{"/h/x": CauseHidden, "/h/a/x": CauseOutside, "/h/a/b/x": CauseHidden, "/h/t": CauseHidden},
		},
		"a plain name is more particular than a pattern": {
			Files{DenyRead: listed("/h|**/.env*"), AllowRead: listed("/h|**/.env.example")},
			map[string]Cause{"/h/a/.env.local": CauseHidden, "/h/a/.env.example": CauseOutside},
		},
		"a wide grant leaves a store hidden": {
			Files{AllowWrite: listed("/h", "/h|**/*.json"), DenyRead: store},
			map[string]Cause{"/h/.kube/config": CauseHidden, "/h/.kube/a.json": CauseHidden, "/h/x": CauseNone},
		},
		"an exact grant unhides a store": {
			Files{AllowWrite: listed("/h/.kube"), DenyRead: store}, map[string]Cause{"/h/.kube/config": CauseNone},
		},
		"starting in a hidden folder does not reveal it": {
			Files{AllowWrite: []PathRule{project, rule("/h/tmp", RolePrivate, ScopeBuiltIn)}, DenyRead: listed("/h")},
			map[string]Cause{"/h/p/a": CauseHidden, "/h/tmp/a": CauseNone},
		},
		"a project does not undo the user's denial": {
			Files{AllowRead: []PathRule{rule("/h/s/a", RoleListed, ScopeProject)}, DenyRead: listed("/h/s")},
			map[string]Cause{"/h/s/a": CauseHidden},
		},
		"nothing undoes a final denial": {Files{AllowRead: listed("/h/s/a"), DenyRead: sealed}, map[string]Cause{"/h/s/a": CauseHidden}},
		"only an exact grant lifts a protection, and not deadbolt's own": {
			Files{
				AllowWrite: append(listed("/h/p/.claude/agents", "/h/p/.deadbolt", "/h/p|.claude/*"), project),
				Protect:    protect, Unprotect: listed("/h/p/.claude/worktrees"),
			},
			map[string]Cause{
				"/h/p/.claude/agents/a": CauseNone, "/h/p/.claude/worktrees/a": CauseNone,
				"/h/p/.claude/hooks": CauseProtected, "/h/p/.deadbolt/a": CauseProtected,
			},
		},
	} {
		m := NewMatcher(test.files, false)
		for path, want := range test.want {
			if got := m.Write(path).Cause; got != want {
				t.Errorf("%s: writing %s has cause %d, want %d", name, path, got, want)
			}
			if got := m.Read(path).Allowed(); got != (want != CauseHidden) {
				t.Errorf("%s: reading %s is allowed: %v", name, path, got)
			}
		}
	}
}

func TestMatcherFoldsCase(t *testing.T) {
	files := Files{AllowWrite: listed("/p"), DenyWrite: listed("/p/Keep", "/p|*.Lock")}
	for _, path := range []string{"/p/KEEP/a", "/p/\u212aeep", "/p/a.lock"} {
		if !NewMatcher(files, false).Write(path).Allowed() || NewMatcher(files, true).Write(path).Allowed() {
			t.Errorf("%s must be refused only where case is folded", path)
		}
	}
}

func TestPinned(t *testing.T) {
	m := NewMatcher(Files{DenyWrite: listed("/p/a/b/c", "/p/g|*/x")}, false)
	for path, want := range map[string]bool{"/p": true, "/p/a/b": true, "/p/a/b/c": false, "/p/g": true, "/p/g/h": false, "/p/z": false} {
		if got := m.Pinned(path) != nil; got != want {
			t.Errorf("%s is pinned: %v", path, got)
		}
	}
}

func BenchmarkMatcher(b *testing.B) {
	for _, size := range []int{10, 10_000} {
		files := Files{AllowWrite: listed("/p")}
		for i := range size / 2 {
			files.DenyWrite = append(files.DenyWrite, listed(fmt.Sprintf("/p/d%d", i), fmt.Sprintf("/p|**/n%d", i))...)
		}
		m := NewMatcher(files, false)
		b.Run(fmt.Sprint(size, " rules"), func(b *testing.B) {
			for b.Loop() {
				m.Write("/p/src/internal/file.go")
			}
		})
	}
}
