package policy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

func TestIndexFindsWhatTryingEachPatternFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	join := func(parts ...string) string {
		var b strings.Builder
		for range 1 + random.IntN(4) {
			b.WriteString(parts[random.IntN(len(parts))])
		}
		return b.String()
	}
	for _, size := range []int{maxScanned, 400} {
		var rules []PathRule
		for range size {
			pattern := join("a", "b", "ab", "é", "*", "?", "**/", "/", "/**", "[ab]", "[!a]", "{a,b/a}", "{,b}", `\*`, `\[`, `\a`, `\\`)
			rules = append(rules, PathRule{Base: "/p", Glob: pattern})
		}
		set, matches := pathSet{rules: rules}, 0
		for range 500 {
			rel := join("a", "b", "ab", "é", "a/b", "b/a", "*", "[", `\`)
			var want []*PathRule
			for i := range rules {
				if doublestar.MatchUnvalidated(rules[i].Glob, rel) {
					want = append(want, &rules[i])
				}
			}
			if got := set.at(nil, "/p/"+rel); !slices.Equal(got, want) {
				t.Fatalf("%s: got %v, want %v", rel, got, want)
			}
			matches += len(want)
		}
		if matches == 0 {
			t.Error("no pattern matched")
		}
	}
}

func manyPatterns(n int) []PathRule {
	shapes := []string{"file%d-*", "**/*.ext%d", "**/dir%d/*.log", "a-long-shared-name/*/x%d*", "n%d.{a,b}"}
	rules := make([]PathRule, n)
	for i := range rules {
		rules[i] = PathRule{Base: "/p", Glob: fmt.Sprintf(shapes[i%len(shapes)], i)}
	}
	return rules
}

func TestManyPatternsOfOneBaseAreFiledApart(t *testing.T) {
	set := pathSet{rules: manyPatterns(10000)}
	if r := set.covering("/p/a-long-shared-name/b/x9998y/z"); r != &set.rules[9998] {
		t.Errorf("found %v", r)
	}
	for needle, filed := range set.globs["/p"].byNeedle {
		if len(filed) > 1 {
			t.Fatalf("%d patterns are tried for %q", len(filed), needle)
		}
	}
}

func TestLookUpsDoNotAllocate(t *testing.T) {
	m := NewMatcher(Files{AllowWrite: listed("/p"), DenyRead: listed("/p|**/.env", "/h"), Protect: listed("/p/.idea")}, false)
	if n := testing.AllocsPerRun(10, func() { m.Write("/p/src/main.go") }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

// The time should be about the same for each size.
func BenchmarkLookUp(b *testing.B) {
	for _, n := range []int{100, 10000} {
		b.Run(fmt.Sprintf("patterns=%d", n), func(b *testing.B) {
			m := NewMatcher(Files{DenyRead: manyPatterns(n)}, false)
			m.Read("/p")
			for b.Loop() {
				m.Read("/p/src/dir7/file55.ext1")
			}
		})
	}
}
