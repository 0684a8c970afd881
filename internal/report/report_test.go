package report

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		"plain é\\":        "plain é\\",
		"a\x1b[2J\r\n":     `a\x1b[2J\r\n`,
		"\xff\u202e\u009b": `\xff\u202e\u009b`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestQuoteSurvivesTheShell(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("needs bash")
	}
	for _, word := range []string{"", "/a/b.c", "a b", "it's", "$(x)`y`", "~", "*", "a=b", "é", "a\nb'\x1b\xff"} {
		quoted := Quote(word)
		out, err := exec.Command("bash", "-c", "printf '<%s>' "+quoted).Output()
		if err != nil || string(out) != "<"+word+">" || Escape(quoted) != quoted {
			t.Errorf("%q, quoted as %s, came back as %q: %v", word, quoted, out, err)
		}
	}
}

func TestCollectorFoldsAndHoldsBack(t *testing.T) {
	for _, failed := range []bool{false, true} {
		var out strings.Builder
		distinct := 0
		c := Collector{Out: &out, Each: func(Denial) { distinct++ }, Muted: []string{"/muted", "*.muted.test"}}
		for range 3 {
			c.Add(Denial{Kind: KindConnect, Target: "a.test:443", Rule: "no", Remedy: Advise("fix")})
			c.Add(Denial{Kind: KindWrite, Target: "/minor", Rule: "no", Source: "file:3", Minor: true})
			c.Add(Denial{Kind: KindWrite, Target: "/muted/a"})
			c.Add(Denial{Kind: KindConnect, Target: "a.muted.test:80"})
		}
		c.Finish(failed)
		c.Add(Denial{Kind: KindConnect, Target: "late.test:443"})
		want := "deadbolt: blocked connection to a.test:443: no\n  to allow it: fix\ndeadbolt: a.test:443 was blocked 3 times\n"
		if failed {
			want += "deadbolt: blocked write to /minor: no, 3 times (file:3)\n"
		}
		if out.String() != want || distinct != 2 {
			t.Errorf("failed=%v: %d distinct, and the text\n%s", failed, distinct, &out)
		}
	}
}

func TestCollectorIsBounded(t *testing.T) {
	var out strings.Builder
	c := Collector{Out: &out}
	const flood = 50_000
	for i := range flood {
		c.Add(Denial{Kind: KindWrite, Target: fmt.Sprint("/", i), Minor: true})
	}
	c.Add(Denial{Kind: KindConnect, Target: "after.test:443"})
	c.Finish(true)
	text := out.String()
	if len(c.counts) > mostKept+1 || strings.Count(text, "\n") != mostPrinted+2 ||
		!strings.Contains(text, "after.test") || !strings.Contains(text, fmt.Sprint(flood-mostPrinted, " more")) {
		t.Errorf("%d kept, and the text\n%s", len(c.counts), text)
	}
}
