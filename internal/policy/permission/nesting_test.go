package permission

import (
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

var nests = [][2]string{
	{"$( ", " )"}, {`"$( `, ` )"`}, {"( ", " )"}, {"{ ", "; }"}, {"cat <( ", " )"}, {"${a:-", "}"}, {"$((", "))"}, {"$[", "]"},
	{"if a; then ", "; fi"}, {"while a; do ", "; done"}, {"for a; do ", "; done"}, {"case a in a) ", ";; esac"},
	{"f() { ", "; }"}, {"${a[", "]}"}, {"a=$( ", " )"}, {"a >$( ", " )"}, {"time ", ""},
}

func nested(around [2]string, levels int, core string) string {
	return strings.Repeat(around[0], levels) + core + strings.Repeat(around[1], levels)
}

func TestNestingLimit(t *testing.T) {
	c := policy.Commands{Deny: entries("Bash(rm *)")}
	for _, around := range nests {
		for levels, refused := range map[int]bool{maxNesting: false, maxNesting + 1: true, 5000: true} {
			d := Decide(c, Request{Script: nested(around, levels, "x")})
			if strings.Contains(d.Reason, "more than 64 levels") != refused || (d.Action == Deny) != refused {
				t.Errorf("%d levels of %q: %v, %s", levels, around, d.Action, d.Reason)
			}
		}
	}
	expect(t, c, Deny, RouteSandbox, nested(nests[0], maxNesting, "rm x"), "sh -c '"+nested(nests[0], 100, "x")+"'")
	// These are long, not deep.
	expect(t, c, Allow, RouteSandbox, "sh -c '"+strings.Repeat("a;", 2000)+"'"+strings.Repeat(" && a", 5000), strings.Repeat("a | ", 5000)+"a",
		"if a; then b; "+strings.Repeat("elif a; then b; ", 5000)+"fi", "cat <<'E'\n"+strings.Repeat("$(", 5000)+"\nE")
}

// checkMemory bounds the heap that a script holds by its length. Too large a
// stack ends the test program.
func checkMemory(t *testing.T, script string) {
	const perByte, fixed, maxStack = 600, 32 << 20, 16 << 20
	defer debug.SetMaxStack(debug.SetMaxStack(maxStack))
	c := policy.Commands{Deny: entries("Bash(evil *)", "Bash(curl * | sh *)"), Allow: entries("Bash(a *)"), Mode: set(policy.ModeRegular)}
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	j := judge{Commands: c, script: parse(script)}
	j.decide()
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(j)
	if held := int(after.HeapAlloc) - int(before.HeapAlloc); held > fixed+perByte*len(script) {
		t.Errorf("%d bytes are held for a script of %d: %.60q", held, len(script), script)
	}
}

func repeated(open, core, end string, levels uint16) string {
	most := maxScript / max(1, len(open)+len(end))
	script := nested([2]string{open, end}, min(int(levels), most), core)
	return script[:min(len(script), maxScript)]
}

func FuzzMemory(f *testing.F) {
	rng := rand.New(rand.NewPCG(7, 8))
	for _, around := range nests {
		f.Add(around[0], "x", around[1], uint16(rng.IntN(1<<16)))
	}
	for _, piece := range []string{"(", "a|", "a&&", "[", "{", "env ", "eval ", "xargs ", "echo a|sh;", "a=b ", "cat <<E;", "1+", "!", "a;"} {
		f.Add(piece, "x", "", uint16(1<<14))
	}
	f.Add("a $(", strings.Repeat("x", 100<<10), ")", uint16(maxNesting))
	f.Add("eval $(", strings.Repeat("x", 100<<10), ")", uint16(maxNesting))
	f.Fuzz(func(t *testing.T, open, core, end string, levels uint16) {
		checkMemory(t, repeated(open, core, end, levels))
	})
}
