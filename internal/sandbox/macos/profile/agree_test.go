package profile

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

func TestMain(m *testing.M) {
	// Defaults, which -rapid.seed and -rapid.checks override.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "400", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// Few names, so that rules and paths meet often; odd ones, to try the escaping.
var (
	plainNames = []string{"a", "a", "b", "b", "A", "ab", "a.c", "abc", `q"\(`, "x[1] $"}
	globNames  = []string{
		"a", "b", "B", "*", "*", "a*", "*.c", "?", "a?", "[ab]", "[A-B]b", "[!a]*", "{a,b}", "{a/b,ab}", "{a,{b,a.c}}",
		`q"\\(`, `x\[1\] $`,
	}
)

type vocabulary struct {
	names, globs []string
	deepGrants   bool // "**" in a grant too, where the profile may be stricter
}

func (v vocabulary) path(t *rapid.T, maxDepth int) string {
	return "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(v.names), 0, maxDepth).Draw(t, "names"), "/")
}

func (v vocabulary) rules(t *rapid.T, label string, deep bool, roles ...policy.Role) []policy.PathRule {
	globs := v.globs
	if deep {
		globs = append(slices.Clone(globs), "**", "**", "**", "**", "**")
	}
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) policy.PathRule {
		glob := strings.Join(rapid.SliceOfN(rapid.SampledFrom(globs), 0, 3).Draw(t, "glob"), "/")
		// doublestar has "a*/**" match "ab" but not "a", a quirk not worth copying.
		for strings.HasSuffix(glob, "*/**") {
			glob = strings.TrimSuffix(glob, "/**")
		}
		return policy.PathRule{
			Base:   v.path(t, 2),
			Glob:   glob,
			Role:   rapid.SampledFrom(append(roles, policy.RoleListed)).Draw(t, "role"),
			Final:  rapid.IntRange(0, 5).Draw(t, "final") == 5,
			Source: policy.Source{Scope: rapid.SampledFrom([]policy.Scope{policy.ScopeUser, policy.ScopeProject}).Draw(t, "scope")},
		}
	}), 0, 3).Draw(t, label)
}

func (v vocabulary) files(t *rapid.T) policy.Files {
	// "**" on one side or the other, and on both only with deepGrants.
	deepDenials := v.deepGrants || rapid.Bool().Draw(t, "deep denials")
	deepGrants := v.deepGrants || !deepDenials
	return policy.Files{
		AllowWrite: v.rules(t, "allowWrite", deepGrants, policy.RoleProject, policy.RolePrivate),
		AllowRead:  v.rules(t, "allowRead", deepGrants, policy.RoleCredential),
		Unprotect:  v.rules(t, "unprotect", deepGrants),
		DenyWrite:  v.rules(t, "denyWrite", true),
		DenyRead:   v.rules(t, "denyRead", deepDenials, policy.RoleCredential, policy.RoleOwn),
		Protect:    v.rules(t, "protect", deepDenials),
	}
}

// compare checks that the profile never allows what the policy refuses and,
// if exact, never refuses what it allows.
func compare(t *rapid.T, v vocabulary, plainRegex, exact bool) {
	files := v.files(t)
	text, err := Compile(Input{Policy: &policy.Policy{Files: files}, Tag: "t", Self: "/self"})
	if err != nil {
		t.Fatal(err)
	}
	m, matcher := load(text, plainRegex), policy.NewMatcher(files, true)
	for range 40 {
		for path := v.path(t, 5); path != "/"; path = policy.Parent(path) {
			writable := matcher.Write(path).Allowed()
			movable := writable && matcher.Pinned(path) == nil
			for _, c := range []struct {
				op   string
				want bool
			}{
				{"file-read-data", matcher.Read(path).Allowed()},
				{"file-write-data", writable},
				{"file-write-create", movable},
				{"file-write-unlink", movable},
			} {
				if got := m.allows(c.op, file(path)); got != c.want && (got || exact) {
					t.Fatalf("%s %q: the profile allows: %v; the policy: %v\n%#v\n%s", c.op, path, got, c.want, files, text)
				}
			}
		}
	}
}

func TestProfileAgreesWithPolicy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { compare(t, vocabulary{names: plainNames, globs: globNames}, false, true) })
}

// Whichever way the kernel reads an expression, and with the patterns that
// cannot be translated exactly, the profile errs by refusing.
func TestProfileIsNeverLooser(t *testing.T) {
	v := vocabulary{
		names:      append([]string{"é", "É", "aé", "B", "日本"}, plainNames...),
		globs:      append([]string{"é", "??", "[!b]"}, globNames...),
		deepGrants: true,
	}
	rapid.Check(t, func(t *rapid.T) { compare(t, v, rapid.Bool().Draw(t, "plain regex"), false) })
}
